package workload

import (
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/internal/testkit/harness"
)

// Step is one reply of the model. After a plan's last step it just answers.
type Step string

// The steps.
const (
	// Command runs a short command, and Linger one that leaves a process behind.
	Command Step = "command"
	Linger  Step = "linger"
	// Detach starts a job, or waits for the last one.
	Detach Step = "detach"
	// Hang runs a command that never ends, and the client stops the turn.
	Hang Step = "hang"
	// Write makes a file, and Read lists the workspace after a long speech.
	Write Step = "write"
	Read  Step = "read"
	// Ask puts a question, and Lookup calls a client's tool twice at once.
	Ask    Step = "ask"
	Lookup Step = "lookup"
	// Nap waits for a time, and Listen for a signal.
	Nap    Step = "nap"
	Listen Step = "listen"
	// Delegate waits for two children, and Background starts one and goes on.
	Delegate   Step = "delegate"
	Background Step = "background"
	// Overflow says that the history is too long, until it has been compacted.
	Overflow Step = "overflow"
	// Answer ends the turn.
	Answer Step = "answer"
)

// mix ends with the four steps that a grandchild never takes.
var mix = []Step{
	Command, Command, Command, Linger, Detach, Detach, Write, Read, Ask, Lookup, Nap, Overflow,
	Listen, Delegate, Background, Hang,
}

// The model keeps no state. A prompt names its job and plan, each reply begins with
// the job, its step and a number of its own, and a summary repeats those.
var (
	promptMark = regexp.MustCompile(`\[job (s\d+)(\S*) ([a-z,]*)(?: until (\d+))?\]`)
	replyMark  = regexp.MustCompile(`\{(s\d+)(\S*) step (\d+) reply (\d+)\}`)
	// newsMark is in each steer and answer.
	newsMark    = regexp.MustCompile(`news-\w+`)
	sessionMark = regexp.MustCompile(`(?:\[job |\{)(s\d+)`)
)

func prompt(job string, plan []Step) string {
	names := make([]string, len(plan))
	for i, step := range plan {
		names[i] = string(step)
	}
	return fmt.Sprintf("[job %s %s]", job, strings.Join(names, ","))
}

// promptUntil has the plan repeated until so many of a night's acts are over.
func promptUntil(job string, plan []Step, acts int64) string {
	return fmt.Sprintf("%s until %d]", strings.TrimSuffix(prompt(job, plan), "]"), acts)
}

// parsePrompt takes a match of promptMark.
func parsePrompt(mark []string) (job string, plan []Step, until int64) {
	for _, name := range strings.FieldsFunc(mark[3], func(c rune) bool { return c == ',' }) {
		plan = append(plan, Step(name))
	}
	until, _ = strconv.ParseInt(mark[4], 10, 64) // Most prompts have none.
	return mark[1] + mark[2], plan, until
}

func (r *Run) randomFor(name string) *rand.Rand {
	sum := fnv.New64a()
	sum.Write([]byte(name))
	return rand.New(rand.NewPCG(r.opts.Seed, sum.Sum64()))
}

// plan picks a job's steps. A job's name has a slash for each of its ancestors.
func (r *Run) plan(job string) []Step {
	random, depth := r.randomFor(job), strings.Count(job, "/")
	plan := make([]Step, random.IntN(4-depth))
	for i := range plan {
		plan[i] = mix[random.IntN(len(mix)-[]int{0, 1, 4}[depth])]
	}
	if slices.Contains(plan, Listen) {
		plan = append(plan, Listen) // It takes two to see a signal twice.
	}
	return r.possible(plan)
}

func (r *Run) script(request *scripted.Request) scripted.Reply {
	if r.opts.Night != nil {
		r.checkSent(request.Body)
	}
	if refusal := r.refusal.Load(); refusal != nil {
		return *refusal
	}
	var history strings.Builder
	for _, message := range request.Messages {
		history.WriteString(message.Content + "\n")
	}
	text, summary := history.String(), len(request.Tools) == 0
	compacted := !slices.ContainsFunc(request.Messages, func(m scripted.Message) bool { return m.Role == "assistant" })
	// The server keeps every request, and a long run has no room for that.
	*request = scripted.Request{Model: request.Model}

	s := r.sessionIn(text)
	prompts := promptMark.FindAllStringSubmatch(text, -1)
	if summary || len(prompts) == 0 {
		marks := "{" + s.name + "} " + strings.Join(replyMark.FindAllString(text, -1), " ")
		return s.model.note(text, "", scripted.Say("So far: ", marks))
	}
	job, plan, until := parsePrompt(prompts[len(prompts)-1])
	index := 0
	for _, mark := range replyMark.FindAllStringSubmatch(text, -1) {
		if step, _ := strconv.Atoi(mark[3]); mark[1]+mark[2] == job {
			index = max(index, step+1)
		}
	}
	step := r.stepAt(plan, index, until)
	if step == Overflow && !compacted {
		return scripted.Reply{Status: http.StatusBadRequest,
			Body: `{"error":{"code":"context_length_exceeded","message":"prompt is too long"}}`}
	}
	number := fmt.Sprint(r.replies.Add(1))
	reply := r.reply(job, index, step, number)
	if step == Detach {
		reply.Calls = detach(text, number)
	}
	return s.model.note(text, number, reply)
}

// sessionIn finds whose request this is. One that comes late gets a stand-in.
func (r *Run) sessionIn(text string) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	if mark := sessionMark.FindStringSubmatch(text); mark != nil && r.live[mark[1]] != nil {
		return r.live[mark[1]]
	}
	return &session{model: newModelRecord()}
}

func (r *Run) reply(job string, index int, step Step, number string) scripted.Reply {
	random := r.randomFor(fmt.Sprint(job, " ", index))
	reply := scripted.Say(fmt.Sprintf("{%s step %d reply %s}", job, index, number), " naïve", " 世界\n", "end.")
	if step == Read {
		// The mark comes again, since a record to summarize may lose its middle.
		reply.Text = append(reply.Text, strings.Repeat("long ", 3500), strings.Repeat("speech ", 500), reply.Text[0])
	}
	if random.IntN(3) == 0 {
		reply.Reasoning = []string{"Let me ", "think."}
	}
	// Long enough, at times, for a second batch of fragments to be committed.
	delay := time.Duration(random.IntN(3)) * 20 * time.Millisecond
	reply.Pause = func(ctx context.Context) { pause.For(ctx, delay) }
	reply.Calls = r.calls(fmt.Sprintf("%s/%d", job, index), step, number)
	return reply
}

// Each call with an effect leaves its reply's number in the workspace.
const (
	effectPrefix = "effect-"
	hanging      = "hanging\n"
)

var effectMark = regexp.MustCompile(effectPrefix + `\d+`)

func (r *Run) calls(child string, step Step, number string) []scripted.Call {
	call := func(name, format string, args ...any) []scripted.Call {
		return []scripted.Call{{Name: name, Arguments: fmt.Sprintf(format, args...)}}
	}
	bash := func(rest string) []scripted.Call {
		return call("bash", `{"command":%s}`, harness.JSON("echo ran >> "+effectPrefix+number+"; "+rest))
	}
	spawn := func(job string, wait bool) []scripted.Call {
		return call("spawn_agent", `{"prompt":%q,"wait":%t}`, prompt(job, r.plan(job)), wait)
	}
	switch step {
	case Command:
		if r.hold.Load() != nil && strings.Count(child, "/") == 1 {
			return bash(heldCommand)
		}
		return bash("echo begun; sleep 0.03; echo finished")
	case Linger:
		return bash("(sleep 600 >/dev/null 2>&1 &); echo left")
	case Hang:
		return bash("echo " + hanging + "sleep 600")
	case Write:
		return call("write", `{"path":%q,"content":"ran\n"}`, effectPrefix+number)
	case Read, Overflow:
		return call("glob", `{"pattern":"*"}`)
	case Nap:
		if r.opts.ClockJumps {
			return r.calls(child, Read, number)
		}
		return call("wait", `{"seconds":%g}`, nap.Seconds())
	case Listen:
		return call("wait", `{"signal":%q}`, signalName)
	case Ask:
		return call("request_user_input", `{"questions":[{"id":"q","question":"What now, job %s?"}]}`, child)
	case Lookup:
		return slices.Concat(call("lookup", `{"page":1}`), call("lookup", `{"page":2}`))
	case Delegate:
		return slices.Concat(spawn(child+"a", true), spawn(child+"b", true))
	case Background:
		return spawn(child, false)
	}
	return nil
}

// modelRecord is what the model knows of one tree.
type modelRecord struct {
	mu sync.Mutex
	// calls counts the requests that it did not refuse.
	calls int64
	// said has each reply's text by its number, and heard the steers and answers that it was sent.
	said  map[string]string
	heard map[string]bool
	// final has the replies that made no call.
	final map[string]bool
	// stale is a job whose end it was told of twice.
	stale string
}

func newModelRecord() *modelRecord {
	return &modelRecord{said: map[string]string{}, heard: map[string]bool{}, final: map[string]bool{}}
}

func (m *modelRecord) note(history, number string, reply scripted.Reply) scripted.Reply {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls++
	m.stale = cmp.Or(m.stale, staleNews(history))
	m.said[number], m.final[number] = strings.Join(reply.Text, ""), len(reply.Calls) == 0
	for _, news := range newsMark.FindAllString(history, -1) {
		m.heard[news] = true
	}
	return reply
}
