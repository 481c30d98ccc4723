package decide

import (
	"fmt"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/thread"
)

// An owner's turn needs one of that owner's places from when it can run until it parks or ends. Without
// one it is on hold, in the owner's line. So the nodes' own queue never has more of an owner's turns than
// its limit, however long its backlog is.

// Place is an owner's place that a turn has, or is in line for.
type Place struct {
	Of thread.OwnerID `json:"of"`
	// Line orders the turns that are in line. It is when the root turn was made, so what has begun ends first.
	Line time.Time `json:"line,omitzero"`
}

// InLine reports whether the turn waits for the place.
func (p Place) InLine() bool { return !p.Line.IsZero() }

// Held reports whether the turn has it.
func (p Place) Held() bool { return p.Of != "" && !p.InLine() }

// Seat derives the places of a tree's turns from the rest of their state. It comes before each claim, and at the end.
func (tx *Tx) Seat() {
	if !tx.limited() || tx.partial {
		return
	}
	owner, held := tx.root().Owner, 0
	var wanting []*Turn
	for _, turn := range tx.tree.Turns {
		switch runnable := tx.claimable(turn); {
		case turn.Owner != "", runnable && turn.Place.Held():
			tx.place(turn, Place{Of: owner})
			held++
		case runnable, tx.lineHold(turn) != nil:
			wanting = append(wanting, turn)
		default:
			tx.place(turn, Place{})
		}
	}
	if len(wanting) == 0 {
		return
	}
	most, line := tx.ownerLimits().MaxRunningTurns, tx.rootTurn(wanting[0]).CreatedAt
	taken := tx.placesTaken(line)
	for i, turn := range wanting {
		hold, place := tx.lineHold(turn), Place{Of: owner}
		if taken+held+i >= most {
			place.Line = line
		}
		if tx.place(turn, place); place.Held() && hold != nil {
			tx.wake(hold)
		} else if place.InLine() && hold == nil {
			tx.hold(turn, Wait{Kind: thread.RequestPlace, Detail: fmt.Sprintf("The owner's limit max_running_turns "+
				"allows %s at once. This one goes on when its place in line comes up.", text.Count(most, "turn"))})
		}
	}
}

// placesTaken is by other trees, for a turn that joins the line at a time.
func (tx *Tx) placesTaken(line time.Time) int {
	if !line.Equal(tx.known.before) {
		most := tx.ownerLimits().MaxRunningTurns
		tx.known.taken, tx.known.before = tx.Accounts.PlacesTaken(tx.root().Owner, tx.tree.Root, line, most), line
	}
	return tx.known.taken
}

// checkLine refuses a new root turn while its owner's line is full. A turn that finds a place asks
// only what [Tx.Seat] would.
func (tx *Tx) checkLine() error {
	const wait = 5 * time.Second
	if !tx.limited() {
		return nil
	}
	limits := tx.ownerLimits()
	if most := limits.MaxWaitingTurns; tx.placesTaken(tx.now) >= limits.MaxRunningTurns &&
		tx.Accounts.InLine(tx.root().Owner, most) >= most {
		return LimitReached(thread.OwnerMaxWaitingTurns, wait, "its line already has "+text.Count(most, "turn"))
	}
	return nil
}

func (tx *Tx) lineHold(turn *Turn) *Request {
	if !turn.Place.InLine() {
		return nil
	}
	return lists.Find(tx.pending(turn), func(r *Request) bool { return r.Kind == thread.RequestPlace })
}

func (tx *Tx) place(turn *Turn, place Place) {
	if turn.Place.Of != place.Of || !turn.Place.Line.Equal(place.Line) {
		if turn.Place = place; !place.Held() {
			turn.Key = OwnKey{} // A key that is removed stays in no parked turn.
		}
		tx.saveTurn(turn)
	}
}
