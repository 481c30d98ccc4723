package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An adoption remembers about 200 bytes for each turn and item of its thread.
const maxAdoptedRecords = 2_000_000

// Adoption turns a thread's records from elsewhere, which nobody has vouched for,
// into settled ones of this store. They come in order: each turn with its items
// and messages, and then the events.
type Adoption struct {
	// Notices say what the adoption has changed.
	Notices []string

	th    *Thread
	given Conditions
	// changes are the settings that the adoption has changed.
	changes thread.Patch
	batch   Batch
	// holder stores the history that is coming: the thread, or the span that it shares.
	holder thread.ID

	turns     map[thread.TurnID]*adoptedTurn
	items     map[thread.ItemID]int
	itemList  []adoptedItem
	turnOrder []*adoptedTurn
	// turn is the one whose items are coming, of which there have been so many.
	turn     *Turn
	turnSize int
	story    story
	// entries counts the messages of the model's history so far. Since has how many of them come
	// before each turn's own, and before those that it takes back.
	entries int
	since   map[thread.TurnID]int
	// lastTurn is the seq of the last turn, and lastKey the highest of a turn or an item.
	lastTurn, lastKey thread.Seq
	requests          []*Request
}

// Conditions say how a thread is adopted.
type Conditions struct {
	Now time.Time
	// Terms price the usage that has no totals.
	Terms Terms
	// Life names the import, and Holder the span that a fork shares, which is stored as if its source were deleted.
	Life   string
	Holder thread.ID
	// Parent is that of a child agent, and Rank its place among the others.
	Parent *Thread
	Rank   int64
	// Workspace, if set, replaces the thread's.
	Workspace       string
	KeepPermissions bool
	// Private says that the records include the model's history. If not, it is
	// retold from the items.
	Private bool
	// Following is as the export has it. Profile is the one that it names, as it is here, or else zero.
	Following Following
	Profile   Profile
	// Fresh counts the import as a change, for a store that deletes unchanged threads.
	Fresh bool
}

// Batch is the records that an adoption has ready.
type Batch struct {
	Turns   []*Turn
	Items   []*Item
	Entries []Entry
	Events  []AdoptedEvent
	Charges []Charge
	Uses    []FileUse
	// Shared is the history that a fork has from its source so far, or zero.
	Shared Span
	// Finished is the thread, in its last batch.
	Finished *Thread
}

// Take hands over the records that are ready.
func (a *Adoption) Take() (batch Batch) {
	batch, a.batch = a.batch, Batch{Shared: a.batch.Shared}
	return batch
}

type adoptedTurn struct {
	id    thread.TurnID
	seq   thread.Seq
	items int
	// cut says that the turn had not ended, and ended that its turn.completed has come.
	cut, ended bool
}

type adoptedItem struct {
	id  thread.ItemID
	seq thread.Seq
	// streamed is how much of the detail's size the deltas so far have covered.
	turn, size, streamed int32
	cut                  bool
	// agent is the child that a cut item followed.
	agent thread.ID
}

// Adopt checks a thread's settings, as if a client had sent them.
func Adopt(public thread.Thread, given Conditions) (*Adoption, error) {
	given.Now = given.Now.UTC().Truncate(time.Millisecond)
	th := &Thread{Thread: public, Life: given.Life, Rank: given.Rank}
	th.LatestTurnID, th.UpdatedAt = "", cmp.Or(th.UpdatedAt, th.CreatedAt)
	err := cmp.Or(
		CheckID("thread id", th.ID), requireTime("created_at", &th.CreatedAt), requireTime("updated_at", &th.UpdatedAt),
		checkLink("forked_from", th.ForkedFrom), checkLink("root_turn_id", th.RootTurnID),
		checkLink("parent_turn_id", th.ParentTurnID),
		adoptLineage(th, given.Parent), adoptSettings(&th.Thread),
	)
	if err != nil {
		return nil, err
	}
	if given.Fresh {
		th.UpdatedAt = given.Now
	}
	if !given.Private {
		th.ContextTokens = 0
	}
	a := &Adoption{th: th, given: given, holder: th.ID, turns: map[thread.TurnID]*adoptedTurn{},
		items: map[thread.ItemID]int{}}
	var patch thread.Patch
	if !given.KeepPermissions {
		patch = a.withoutPermissions()
	}
	if th.Owner != "" {
		patch.Workspace = new(a.keepFollowing())
	} else if given.Workspace != "" {
		patch.Workspace = &given.Workspace
	}
	// A file must not name a directory that would be merged, or removed with the thread.
	if th.Worktree || th.Checkout != nil {
		th.Checkout, patch.Worktree = nil, new(false)
		a.Notice("A worktree is not imported: the thread can neither merge nor remove one, and may need a workspace.")
	}
	// Nor may it have a back end called, under this daemon's signature, with what its history makes a model say.
	if slices.ContainsFunc(th.ClientTools, func(t thread.ClientTool) bool { return t.Webhook != "" }) {
		patch.ClientTools = WithoutWebhooks(th.ClientTools)
		if th.Owner == "" || th.Adherence.pins("dynamic_tools") {
			a.Notice("No client tool is imported with its webhook: give the thread its dynamic_tools again.")
		}
	}
	a.changes = setting.Apply(&th.Thread, patch)
	if dropped := given.Profile.dropUnvouched(th); len(dropped) > 0 {
		a.Notice("From its next turn on it has its profile's " + strings.Join(dropped, ", ") +
			", since its own allow more and its permissions were not kept.")
	}
	return a, nil
}

func adoptLineage(th, parent *Thread) error {
	switch {
	case th.Lineage == thread.Lineage{}:
		return nil
	case parent == nil || th.RootThreadID != parent.Root():
		return invalid("thread %s is a child agent, and must follow its root and its parent", th.ID)
	case parent.Depth >= thread.MaxChildDepth:
		return invalid("thread %s is nested more than %d deep", th.ID, thread.MaxChildDepth)
	}
	th.Depth = parent.Depth + 1
	return nil
}

// adoptAuthority reads a mode or a posture that it does not know as the default.
func adoptAuthority(th *thread.Thread) {
	mode, err := thread.ParseMode(string(th.Mode))
	if th.Mode = mode; err != nil || mode == thread.ModeYolo {
		th.Mode = thread.ModeAgent
	}
	if th.Posture == "" && (th.AutoApprove || mode == thread.ModeYolo) {
		th.Posture = thread.FullAccess
	} else if th.Posture, err = thread.ParsePosture(string(th.Posture)); err != nil {
		th.Posture = thread.Ask
	}
	th.AutoApprove = th.Posture == thread.FullAccess
}

func adoptSettings(th *thread.Thread) error {
	adoptAuthority(th)
	patch, err := setting.Clean(setting.Of(*th))
	th.Metadata = patch.Metadata
	return err
}

// withoutPermissions takes away all that would let the thread act unasked. A file
// can come from anyone, and so can the history in it that the model will act on.
func (a *Adoption) withoutPermissions() (patch thread.Patch) {
	th := a.th
	var lost []string
	if th.Posture != thread.Ask {
		patch.Posture, lost = new(thread.Ask), append(lost, string(th.Posture))
	}
	if th.TrustMode {
		patch.TrustMode, lost = new(false), append(lost, "trust_mode")
	}
	if len(th.Network) > 0 {
		patch.Network, lost = thread.Network{}, append(lost, "network")
	}
	if !th.Granted.IsZero() {
		patch.Granted, lost = &thread.Needs{}, append(lost, "grants")
	}
	if th.Until.Command != "" {
		patch.Until, lost = &thread.Until{}, append(lost, "until")
	}
	rules := slices.DeleteFunc(slices.Clone(th.Rules), func(r thread.Rule) bool {
		return r.Effect == thread.EffectAllow
	})
	if len(rules) < len(th.Rules) {
		patch.Rules, lost = rules, append(lost, "allow rules")
	}
	effect := "so the thread asks before it acts."
	if th.Owner != "" {
		effect = "but its profile may give them again."
	}
	if len(lost) > 0 {
		a.Notice("Permissions were not imported (" + strings.Join(lost, ", ") + "), " + effect)
	}
	return patch
}

// Notice adds to the notices, once.
func (a *Adoption) Notice(message string) {
	if !slices.Contains(a.Notices, message) {
		a.Notices = append(a.Notices, message)
	}
}

// Thread is the thread being adopted. It is complete after [Adoption.End].
func (a *Adoption) Thread() *Thread { return a.th }

// Share says whether the records that come next are history that a fork has from its source. That comes first, and
// the thread's own refers to none of it.
func (a *Adoption) Share(shared bool) (err error) {
	switch {
	case shared == a.sharing():
	case !shared:
		err = a.endTurn()
		a.batch.Shared.LastTurn = a.lastTurn
		a.holder, a.lastTurn, a.lastKey, a.itemList, a.turnOrder = a.th.ID, 0, 0, nil, nil
		clear(a.turns)
		clear(a.items)
	case a.lastKey > 0 || a.th.LastSeq > 0 || a.batch.Shared.Thread != "":
		err = invalid("a fork's shared history must come before its own")
	default:
		a.holder, a.batch.Shared.Thread = a.given.Holder, a.given.Holder
	}
	return err
}

func (a *Adoption) sharing() bool { return a.holder != a.th.ID }

// AddTurn adopts a turn. One that had not ended is interrupted.
func (a *Adoption) AddTurn(seq thread.Seq, public thread.Turn, billed *thread.UsageTotals) error {
	turn := &Turn{Turn: public, Seq: seq}
	err := cmp.Or(
		a.endTurn(), CheckID("turn id", turn.ID), checkLink("schedule_id", turn.ScheduleID),
		checkStatus(turn.Status), a.checkKey(seq),
		requireTime("created_at", &turn.CreatedAt),
		checkTime("started_at", &turn.StartedAt), checkTime("ended_at", &turn.EndedAt),
		checkTime("effective_dispatched_at", &turn.DispatchedAt),
	)
	switch {
	case err != nil:
		return err
	case turn.ThreadID != a.th.ID:
		return invalid("turn %s belongs to thread %.80q, but follows thread %s", turn.ID, turn.ThreadID, a.th.ID)
	case a.turns[turn.ID] != nil || seq <= a.lastTurn:
		return invalid("turn %s is repeated or out of order", turn.ID)
	}
	known := &adoptedTurn{id: turn.ID, seq: seq, items: len(turn.ItemIDs), cut: !turn.Status.Settled()}
	a.goBack(turn)
	if known.cut {
		turn.Status, turn.EndedAt = thread.Interrupted, a.given.Now
		turn.Error, turn.ErrorCode = restartMessage, thread.CodeRestart
		if !turn.StartedAt.IsZero() {
			turn.DurationMS, a.th.UpdatedAt = new(max(0, turn.EndedAt.Sub(turn.StartedAt).Milliseconds())), turn.EndedAt
		}
		a.Notice("A turn had not ended, and is now interrupted.")
	}
	turn.ThreadID, turn.Phase, turn.InputSummary = a.holder, thread.PhaseSettled, summarize(turn.InputSummary)
	turn.WaitingFor = nil
	turn.Posture, _ = thread.ParsePosture(string(turn.Posture)) // An old record has none.
	turn.ItemIDs = orEmpty(turn.ItemIDs)
	a.turn, a.turnSize, a.turns[turn.ID], a.turnOrder = turn, 0, known, append(a.turnOrder, known)
	a.batch.Turns, a.lastTurn = append(a.batch.Turns, turn), seq
	if charges := ImportUsage(turn, billed, a.given.Terms); !a.sharing() {
		a.batch.Charges = append(a.batch.Charges, charges...)
	}
	if !turn.StartedAt.IsZero() || len(turn.ItemIDs) > 0 {
		a.th.LatestTurnID, a.th.LatestStatus = turn.ID, turn.Status
	}
	return nil
}

// AddItem adopts the next item of the last turn.
func (a *Adoption) AddItem(seq thread.Seq, public thread.Item) error {
	item, turn := &Item{Item: public, Thread: a.holder, Seq: seq}, a.turn
	err := cmp.Or(
		CheckID("item id", item.ID), CheckID("kind", item.Kind), checkStatus(item.Status), a.checkKey(seq),
		checkTime("started_at", &item.StartedAt), checkTime("ended_at", &item.EndedAt),
		checkLink("agent_id", item.Metadata.AgentID),
	)
	_, repeated := a.items[item.ID]
	switch {
	case err != nil:
		return err
	case turn == nil || item.TurnID != turn.ID || a.turnSize == len(turn.ItemIDs) ||
		turn.ItemIDs[a.turnSize] != item.ID:
		return invalid("item %s is not the next in the item_ids of the turn before it", item.ID)
	case repeated || seq <= turn.Seq || len(a.itemList) > 0 && seq <= a.itemList[len(a.itemList)-1].seq:
		return invalid("item %s is repeated or out of order", item.ID)
	}
	known := adoptedItem{id: item.ID, seq: seq, turn: int32(len(a.turnOrder) - 1), size: int32(len(item.Detail)),
		cut: !item.Status.Settled()}
	if known.cut {
		item.Status, item.EndedAt, item.Metadata.Error = thread.Interrupted, a.given.Now, restartMessage
		item.Metadata.IsError, known.agent = item.Metadata.ToolName != "", item.Metadata.AgentID
	}
	item.StartedAt, item.Summary = cmp.Or(item.StartedAt, turn.CreatedAt), summarize(item.Summary)
	if item.Metadata.ToolName == "" && item.Summary == summarize(item.Detail) {
		item.Summary = ""
	}
	a.items[item.ID], a.itemList = len(a.itemList), append(a.itemList, known)
	if move := item.Metadata.Move; move != nil {
		turn.Departures = append(turn.Departures, Departure{a.turnSize, move.From})
		if !slices.Contains(a.batch.Turns, turn) {
			a.batch.Turns = append(a.batch.Turns, turn)
		}
	}
	a.turnSize++
	a.batch.Items = append(a.batch.Items, item)
	a.noteItem(item)
	if a.given.Private {
		a.story.owe(item, known.cut, a.turns[turn.ID].cut)
	} else {
		a.retell(item, known.cut)
	}
	return nil
}

// noteItem keeps the thread's line in a list as its turns would have left it.
func (a *Adoption) noteItem(item *Item) {
	switch {
	case item.Kind == thread.KindUserMessage && a.turnSize == 1:
		a.th.Topic = cmp.Or(a.th.Topic, text.Summary(a.turn.InputSummary, topicLimit))
		a.th.Preview = a.turn.InputSummary
	case item.Kind == thread.KindAgentMessage && item.Status == thread.Completed && !blank(item.Detail):
		a.th.Preview = summarize(item.Detail)
	}
}

func (a *Adoption) endTurn() error {
	turn := a.turn
	if turn == nil {
		return nil
	}
	if a.turnSize < len(turn.ItemIDs) {
		return invalid("item %.80q of turn %s should have come before this", turn.ItemIDs[a.turnSize], turn.ID)
	}
	a.endStory(turn.Turn)
	a.turn = nil
	return nil
}

func (a *Adoption) checkKey(seq thread.Seq) error {
	switch {
	case a.th.LastSeq > 0:
		return invalid("a thread's turns and items must come before its events")
	case len(a.turns)+len(a.items) >= maxAdoptedRecords:
		return thread.Errorf(thread.CodeTooLarge, "thread %s has more than %d turns and items, which is the limit",
			a.th.ID, maxAdoptedRecords)
	}
	a.lastKey = max(a.lastKey, seq)
	return checkSeq(seq)
}

// checkSeq leaves half of a log's room for what the thread does next.
func checkSeq(seq thread.Seq) error {
	if seq < 1 || seq > MaxSeq/2 {
		return invalid("seq %d is not from 1 to %d", seq, MaxSeq/2)
	}
	return nil
}

// CheckID refuses an id that is not safe in a path.
func CheckID[ID ~string](what string, id ID) error {
	const maxIDBytes = 128
	other := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-'
	}
	if id == "" || len(id) > maxIDBytes || strings.ContainsFunc(string(id), other) {
		return invalid("%s %.80q is not an id: an id has only letters, digits, _ and -, and at most %d", what,
			string(id), maxIDBytes)
	}
	return nil
}

// checkLink is [CheckID] for an id that may be absent.
func checkLink[ID ~string](what string, id ID) error {
	if id == "" {
		return nil
	}
	return CheckID(what, id)
}

func checkStatus(status thread.Status) error {
	if endEvents[status] == "" && status.Settled() {
		return invalid("status %.80q is not one of queued, in_progress, completed, failed, interrupted, canceled",
			status)
	}
	return nil
}

// checkTime also moves the time to UTC.
func checkTime(field string, t *time.Time) error {
	if *t = t.UTC(); !t.IsZero() && (t.Year() < 1970 || t.Year() > 9999) {
		return invalid("%s is not between the years 1970 and 9999", field)
	}
	return nil
}

func requireTime(field string, t *time.Time) error {
	if t.IsZero() {
		return invalid("%s is missing", field)
	}
	return checkTime(field, t)
}
