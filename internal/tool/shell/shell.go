// Package shell is the bash tool.
package shell

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/internal/workspace/environ"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	defaultTimeout = 120 * time.Second
	maxTimeout     = setting.MaxCommandSeconds * time.Second
	maxNeeds       = 32
	maxLineBytes   = 203

	escapeCaution = "This command would run outside the sandbox, with all of your access to files and the network."
	hostsCaution  = `The host "*" is the whole network.`
)

const description = "Run a bash command in the workspace and get its output, stdout and stderr merged. " +
	"Each call is a new shell with no terminal and an empty stdin, and returns when the shell exits. " +
	"Use background, not &, for a server or whatever should keep running. " +
	"Keep scratch files in $TMPDIR, which lasts for the turn. Long output is kept in a file, so do not pipe to tail."

const plainProperties = `{"type":"object","properties":{` +
	`"command":{"type":"string","description":"The command or script."},` +
	`"workdir":{"type":"string","description":"The directory to start in. Default the workspace's root."},` +
	`"timeout_seconds":{"type":"number","description":"When to kill the command. Default 120, at most 21600."},` +
	`"background":{"type":"boolean","description":"Run it as a job, which outlives the turn and has no timeout."},` +
	`"tty":{"type":"boolean","description":"Give it a pseudo-terminal."},` +
	`"writes":{"type":"boolean","description":"Only if it failed for being taken to only look."}`

const schemaEnd = `},"required":["command"],"additionalProperties":false}`

const schema = plainProperties + `,` +
	`"needs":{"type":"object","description":"Ask the user for what is withheld from commands.","properties":{` +
	`"env":{"type":"array","items":{"type":"string"},"description":"Secret variables."},` +
	`"paths":{"type":"array","items":{"type":"string"},"description":"Files or directories to read, or sockets."},` +
	`"hosts":{"type":"array","items":{"type":"string"},"description":"Hosts to reach, or * for all."}` +
	`},"additionalProperties":false},` +
	`"outside_sandbox":{"type":"boolean","description":"Ask the user to run it unconfined. Only after the sandbox ` +
	`stopped it."}` + schemaEnd

// input is the arguments of a call.
type input struct {
	Command        string       `json:"command"`
	Workdir        string       `json:"workdir"`
	TimeoutSeconds float64      `json:"timeout_seconds"`
	Background     bool         `json:"background"`
	TTY            bool         `json:"tty"`
	Writes         bool         `json:"writes"`
	Needs          thread.Needs `json:"needs"`
	OutsideSandbox bool         `json:"outside_sandbox"`
}

type bash struct {
	workspace.Commands
	jobs Jobs
}

// Tool returns the bash tool.
func Tool(commands workspace.Commands, jobs Jobs) tool.Tool {
	b := bash{commands, jobs}
	return tool.Tool{
		Spec: model.ToolSpec{Name: "bash", Description: description, Schema: json.RawMessage(schema)},
		Kind: thread.KindCommand, Access: policy.Execute, Walled: json.RawMessage(plainProperties + schemaEnd),
		Describe: describe, Plan: b.plan, Run: b.run, Resume: b.resume,
		Release: func(scope tool.Scope) { commands.Release(scope.Turn, scope.Item) },
	}
}

func (b bash) plan(ctx context.Context, scope tool.Scope, raw json.RawMessage) (plan tool.Plan, err error) {
	var in input
	switch err := json.Unmarshal(raw, &in); {
	case err != nil:
		return plan, errors.New(`the arguments must be a JSON object such as {"command": "ls"}`)
	case strings.TrimSpace(in.Command) == "":
		return plan, errors.New("command is missing or empty")
	case strings.ContainsRune(in.Command, 0):
		return plan, errors.New(`command holds a NUL byte, which a shell cannot take: produce one with printf '\0'`)
	case in.TimeoutSeconds < 0 || in.TimeoutSeconds > maxTimeout.Seconds():
		return plan, fmt.Errorf("timeout_seconds must be between 0 and %.0f; leave it out for %.0f",
			maxTimeout.Seconds(), defaultTimeout.Seconds())
	case len(in.Needs.Env)+len(in.Needs.Paths)+len(in.Needs.Hosts) > maxNeeds:
		return plan, fmt.Errorf("needs may name at most %d things", maxNeeds)
	}
	timeout := cmp.Or(time.Duration(in.TimeoutSeconds*float64(time.Second)), defaultTimeout)
	if in.Background {
		timeout = 0
	}
	launch, err := b.Plan(ctx, scope.Scope, workspace.Command{
		Script: in.Command, Workdir: in.Workdir, Needs: in.Needs, Outside: in.OutsideSandbox,
		Timeout: timeout, TTY: in.TTY, Job: in.Background, Acts: in.Writes,
	})
	return tool.Plan{Action: launch.Action, Caution: caution(launch), Work: launch}, err
}

func caution(launch workspace.Launch) (text string) {
	switch {
	case launch.NoSandbox != "":
		return "This command would run with no sandbox: " + launch.NoSandbox + "."
	case launch.Action.Escapes:
		return escapeCaution
	case launch.Action.Exposes != "":
		text = "The sandbox falls short for this command: " + launch.Action.Exposes + ". "
	}
	if thread.Network(launch.Action.Needs.Hosts).All() {
		text += hostsCaution
	}
	return strings.TrimSpace(text)
}

// describe puts a command on one line, and says so if it shows only part.
func describe(raw json.RawMessage) string {
	var in input
	_ = json.Unmarshal(raw, &in) // Whatever did decode is worth showing.
	line, _, more := strings.Cut(strings.TrimSpace(in.Command), "\n")
	if line = strings.TrimSpace(line); line == "" {
		return "Run a command"
	} else if more {
		line += " ..."
	}
	where := ""
	if dir := strings.Join(strings.Fields(in.Workdir), " "); dir != "" && dir != "." {
		where = " in " + text.Cut(dir, maxLineBytes)
	}
	if in.Background {
		where += " in the background"
	}
	if in.OutsideSandbox {
		where += " outside the sandbox"
	}
	if where != "" {
		where += ":"
	}
	return "Run" + where + " " + text.Cut(line, maxLineBytes)
}

const (
	denialNote = "The sandbox seems to have stopped this: commands write only to the workspace, $TMPDIR and caches, " +
		"and cannot signal other commands' processes. "
	denialAdvice = "To read a secret file or one in the home directory, or to use a socket, ask for it with " +
		`needs: {"paths": [...]}. For more, call bash again with outside_sandbox: true, which asks the user.`
	controlAdvice = "For a lasting change, call bash again with outside_sandbox: true, which asks the user."
	lookNote      = "This was taken to only look, so it could write nothing, had no network, and could read little " +
		"outside the repository. "
	lookAdvice    = "If it needs more, call bash again with writes: true, which may ask the user."
	lingeringNote = "It left background processes, which end with the turn and whose output is dropped. " +
		"For ones that last, call bash with background: true."
)

var loginErrors = text.Lazy(`(?i)\bE?40[13]\b|unauthori[sz]ed|authenticat|needauth|credential|could not read username`)

func (b bash) run(ctx context.Context, scope tool.Scope, plan tool.Plan, emit func(string)) tool.Result {
	launch := plan.Work.(workspace.Launch)
	if launch.Job {
		return b.startJob(ctx, scope, launch)
	}
	out, err := b.Run(ctx, scope.Scope, launch, emit)
	return resultOf(scope, launch, out, err)
}

func (b bash) resume(ctx context.Context, scope tool.Scope, emit func(string)) tool.Result {
	launch, out, err := b.Resume(ctx, scope.Scope, emit)
	return resultOf(scope, launch, out, err)
}

func resultOf(scope tool.Scope, launch workspace.Launch, out workspace.Outcome, err error) tool.Result {
	if err != nil {
		notes := append([]string{fmt.Sprintf("The command did not start: %v.", err)}, out.Notes...)
		return tool.Result{Failed: true, Note: strings.Join(notes, " ")}
	}
	known := !out.Lost && !out.Ended
	result := tool.Result{Output: out.Rest, Uncut: out.Uncut, Failed: !known || out.Status != 0}
	if known && out.Status.Exited() {
		result.ExitCode = new(out.Status.ExitStatus())
	}
	var notes []string
	if result.Failed {
		notes, result.SandboxDenial = append(notes, failure(launch, out)), text.Cut(out.Denial.Line, maxLineBytes)
	}
	if out.Bytes == 0 && !out.Lost {
		notes = append(notes, "No output.")
	} else if out.Bytes > workspace.MaxEmitBytes+workspace.KeptBytes {
		notes = append(notes, fmt.Sprintf(
			"The output was %d bytes in all; to see the middle, redirect it to a file and search that.", out.Bytes))
	}
	if out.Refused != "" {
		tellRefused(&result, out.Refused)
		notes = append(notes, adviseHosts(scope, hostAdvice))
	}
	notes = append(notes, explain(scope, launch.Action, out, result.Failed)...)
	// Each command has a sandbox of its own.
	if out.Lingering {
		notes = append(notes, lingeringNote)
	}
	if out.Lingering && launch.Action.Confined {
		notes = append(notes,
			"To end these from a later command, run `cat $TMPDIR/"+out.Switch+"`; kill may not reach them.")
		if !scope.Reach(launch.Action.Needs.Hosts...).All() {
			notes = append(notes, "They have their own loopback, so later commands can connect only to a job.")
		}
	}
	result.Note = strings.Join(append(notes, out.Notes...), " ")
	if strings.Contains(result.Note, workspace.ControlNote) {
		result.Note += " " + scope.Advise(controlAdvice)
	}
	return result
}

func failure(launch workspace.Launch, out workspace.Outcome) string {
	switch status := out.Status; {
	case out.TimedOut && launch.Action.Looks:
		return fmt.Sprintf("Timed out after %g s. Narrow it, or raise timeout_seconds.", launch.Timeout.Seconds())
	case out.TimedOut:
		return fmt.Sprintf("Timed out after %g s, and all its processes were killed. "+
			"Raise timeout_seconds, or run it with background: true.", launch.Timeout.Seconds())
	case out.Ended:
		return "Interrupted, and all its processes were killed."
	case out.Lost:
		return "Its supervisor was killed, so all its processes were too. Its outcome is unknown: " +
			"it may have done part of its work."
	case status.Signaled():
		return fmt.Sprintf("Killed by signal %d (%s).", status.Signal(), unix.SignalName(status.Signal()))
	default:
		return fmt.Sprintf("Exit code %d.", status.ExitStatus())
	}
}

// explain says what the command was denied or not given, and how to ask for it.
func explain(scope tool.Scope, action policy.Action, out workspace.Outcome, failed bool) (notes []string) {
	ask := func(field, state string, names ...string) {
		if names = names[:min(len(names), maxNeeds)]; len(names) > 0 {
			list := strings.ReplaceAll(fmt.Sprintf("%.300q", names), `" "`, `", "`)
			notes = append(notes, fmt.Sprintf("%s: %s. %s", strings.Join(names, ", "), state, scope.Advise(fmt.Sprintf(
				"If the task requires it, call bash again with needs: {%q: %s}, which asks the user.", field, list))))
		}
	}
	given := scope.Granted.With(action.Needs).Env
	ask("env", "withheld as secret", slices.DeleteFunc(environ.Names(scope.Withheld), func(name string) bool {
		named := strings.Contains(action.Command, name) || failed && strings.Contains(out.Tail, name)
		return !named || slices.Contains(given, name) && !action.Looks
	})...)
	// A script often goes on after one of its parts was stopped.
	switch denial := out.Denial; {
	case denial.Withheld != "":
		ask("paths", "closed to commands by the sandbox", denial.Withheld)
	case action.Looks && failed && denial.Line != "":
		notes = append(notes, lookNote+scope.Advise(lookAdvice))
	case denial.Control:
		notes = append(notes, workspace.ControlNote)
	case out.Refused != "": // That has its own note.
	case failed && denial.Offline:
		notes = append(notes, offlineNote(scope, action))
	case failed && denial.Line != "":
		notes = append(notes, denialNote+scope.Advise(denialAdvice))
	}
	if len(out.Stripped) == 0 {
		return notes
	}
	named := action.Command
	if !action.Looks { // A listing names every file, and wants none.
		named += "\n" + out.Tail
	}
	words := strings.FieldsFunc(named, func(r rune) bool {
		return strings.ContainsRune(" \t\n/:;,<>|&='\"`()[]", r)
	})
	refused := failed && loginErrors().MatchString(out.Tail)
	ask("paths", "commands get only a stand-in with no secrets",
		slices.DeleteFunc(out.Stripped, func(path string) bool {
			missed := failed && slices.Contains(out.Denial.Missed, path)
			return path == out.Denial.Withheld || !refused && !missed && !slices.Contains(words, filepath.Base(path))
		})...)
	return notes
}
