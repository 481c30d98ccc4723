package demo

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/rawjson"
	"github.com/holdfast-runtime/holdfast/internal/model/scripted"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The prompts that the model knows: the viewer's, and then those it gives its children.
const (
	fixTask     = "Make the check pass."
	featureTask = "Teach sum.sh to print a mean."
	syntaxTask  = "Is sum.sh valid POSIX shell?"
	reviewTask  = "Review the project before we release it."
	releaseTask = "Tag the release once CI is green."
	guideTask   = "Keep the guide up to date with sum.sh."
	portTask    = "Port sum.sh to PowerShell."

	edgesTask   = "Look for edge cases in sum.sh."
	callersTask = "Find who calls sum.sh."
	testsTask   = "Judge how much check.sh covers."
)

const (
	// uncountedModel reports no usage, so its cost is unknown, and retiredModel refuses every call.
	uncountedModel, retiredModel = "scripted-uncounted", "scripted-retired"
	// ponderWords is how long the model takes over each step of the guide, in the time of a word.
	ponderWords = 400
	guideName   = "GUIDE.md"
)

// startModel serves the script, with a delay of pace before each word. While outage is set, the
// service fails once, after the first step.
func startModel(pace time.Duration, outage *atomic.Bool) (*scripted.Server, error) {
	return scripted.Start(func(request *scripted.Request) scripted.Reply {
		if err := request.Decode(); err != nil {
			return scripted.Reply{Status: http.StatusBadRequest, Body: err.Error()}
		}
		if request.Model == retiredModel {
			return scripted.Reply{Status: http.StatusNotFound, Body: `{"error":{"message":"this model is retired"}}`}
		}
		if request.Step() > 0 && outage.Swap(false) {
			return scripted.Reply{Status: http.StatusServiceUnavailable, Header: http.Header{"Retry-After": {"3"}},
				Body: `{"error":{"message":"overloaded"}}`}
		}
		results := append([]string{""}, request.Results()...)
		prompt := strings.TrimSpace(request.LastUser())
		steps := script(prompt, results[len(results)-1])
		reply := steps[min(request.Step(), len(steps)-1)]
		reply.Pace = func(ctx context.Context, word string) string {
			pause.For(ctx, pace)
			return word
		}
		if prompt == guideTask && request.Step() > 0 {
			reply.Pause = func(ctx context.Context) { pause.For(ctx, ponderWords*pace) }
		}
		if request.Model == uncountedModel {
			reply.Usage = new(scripted.Usage)
		}
		return reply
	})
}

func say(text string, calls ...scripted.Call) scripted.Reply {
	return scripted.Reply{Text: strings.SplitAfter(text, " "), Calls: calls}
}

func call(tool, format string, args ...any) scripted.Call {
	return scripted.Call{Name: tool, Arguments: fmt.Sprintf(format, args...)}
}

// script is the model's replies to a prompt. What it says last goes by the last tool's real result.
func script(prompt, last string) []scripted.Reply {
	read := func(path string) scripted.Call { return call("read", `{"path":%q}`, path) }
	spawn := func(task string) scripted.Call { return call("spawn_agent", `{"prompt":%q}`, task) }
	switch prompt {
	case fixTask:
		verdict := "The check did not pass."
		if strings.Contains(last, "PASS") {
			verdict = "Fixed: the check passes."
		} else if strings.Contains(last, denial) {
			verdict = "I didn't run the check, so the script is untested."
		}
		mend := call("edit", `{"path":%q,"old_text":%q,"new_text":%q}`, scriptName, brokenLine, mendedLine)
		return []scripted.Reply{
			say("I'll look at the script.", read(scriptName)), say("It subtracts where it should add.", mend),
			say("Now I'd like to run the check.", call("bash", `{"command":%q}`, checkCommand)), say(verdict),
		}
	case featureTask:
		ask := call("request_user_input", roundingQuestion)
		return []scripted.Reply{say("The shell has only whole numbers.", ask), say(meanSketch(last))}
	case syntaxTask:
		verdict := "I couldn't run the parser, so I can't say."
		if strings.HasPrefix(last, "it parses") {
			verdict = "Yes: `sh` parses it without complaint."
		}
		parse := call("bash", `{"command":"sh -n sum.sh && echo 'it parses'"}`)
		return []scripted.Reply{say("The shell can parse it without running it.", parse), say(verdict)}
	case reviewTask:
		split := say("I'll split this between two agents.",
			spawn(edgesTask), call("spawn_agent", `{"prompt":%q,"model":"scripted-mini"}`, testsTask))
		split.Reasoning = say("The code and its check can be judged apart, so two agents can work side by side.").Text
		return []scripted.Reply{split, say(review)}
	case releaseTask:
		wait := call("wait", `{"signal":"ci","seconds":3600}`)
		return []scripted.Reply{say("I'll wait for CI to report.", wait), say("This is a demo, so I tag nothing.")}
	case guideTask:
		write := call("write", `{"path":%q,"content":%q}`, guideName, guide)
		return []scripted.Reply{
			say("", plan(0), read(scriptName)), say("", plan(1), read("check.sh")), say("", plan(2), write),
			say("", plan(3)), say("The guide says how to call the script, and how to check it."),
		}
	case edgesTask:
		found := say("`08` is read as octal, and a word counts as zero.")
		return []scripted.Reply{say("", read(scriptName)), say("", spawn(callersTask)), found}
	case callersTask:
		return []scripted.Reply{say("", call("grep", `{"pattern":"sum\\.sh"}`)), say("Only `check.sh` calls it.")}
	case testsTask:
		return []scripted.Reply{say("", read("check.sh")), say("It has one case, of three small numbers.")}
	}
	return []scripted.Reply{say(unscripted)}
}

// plan is the guide's to-do list, with so many entries done.
func plan(done int) scripted.Call {
	var items []thread.Todo
	for i, text := range []string{"Read the script", "See what the check covers", "Write the guide"} {
		status := map[int]thread.TodoStatus{-1: thread.TodoCompleted, 0: thread.TodoInProgress, 1: thread.TodoPending}
		items = append(items, thread.Todo{Text: text, Status: status[cmp.Compare(i, done)]})
	}
	return call("todo", `{"items":%s}`, rawjson.Of(items))
}

const guide = "# sum.sh\n\n`sh sum.sh 1 2 3` prints the sum of its arguments.\n\n`sh check.sh` checks it.\n"

const roundingQuestion = `{"questions":[{"id":"rounding","header":"Rounding",
	"question":"What should the mean of 1 and 2 be?","allow_free_text":true,"options":[
	{"label":"1.5","description":"Exact, but it needs awk"},
	{"label":"1","description":"Rounded down, in plain shell"}]}]}`

func meanSketch(answer string) string {
	line := `echo "$((total / $#))"`
	if strings.Contains(answer, "1.5") {
		line = `awk -v total="$total" -v n="$#" 'BEGIN { print total / n }'`
	}
	return "Then I'd end the script like this:\n\n```sh\n# The mean of no numbers is undefined.\n" +
		"if [ \"$#\" -gt 0 ]; then\n  " + line + "\nfi\n```"
}

const review = "## Not ready yet\n\n" +
	"| Finding | Where | Risk |\n| --- | --- | --- |\n" +
	"| `08` is read as octal, and fails | `sum.sh` | **High** |\n" +
	"| A word counts as zero | `sum.sh` | Medium |\n" +
	"| Only one case is checked | `check.sh` | Low |\n\n" +
	"A guard in the loop would turn the first two into clear errors:\n\n" +
	"```sh\n# Refuse what the shell would misread.\ncase \"$n\" in\n" +
	"  0?* | *[!0-9]*) echo \"not a number: $n\" >&2; exit 2 ;;\nesac\n```"

const unscripted = "I'm the demo's **scripted** model, and I have no line for that. " +
	"While I talk, you can try what works with any model:\n\n" +
	"- **Steer** me by typing now, or **queue** the next prompt.\n" +
	"- **Stop** me, then undo or retry the turn.\n" +
	"- Press Enter in the terminal to `kill -9` the daemon in mid-sentence. This page carries on.\n\n" +
	"With a key of your own:\n\n```sh\nexport ANTHROPIC_API_KEY=\"your key\"\nholdfast web\n```"
