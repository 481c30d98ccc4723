package shell

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/pause"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Jobs keeps the commands that run in the background.
type Jobs interface {
	Start(context.Context, workspace.Scope, workspace.Launch) (thread.JobID, error)
	Read(context.Context, thread.ID, thread.JobID) (decide.Job, decide.JobOutput, error)
	Write(ctx context.Context, job decide.Job, input string) error
	// Stop returns once the job has ended.
	Stop(context.Context, thread.ID, thread.JobID) (decide.Job, error)
}

const (
	jobName = "job"
	// maxInput is as much as the rules can read of a command.
	maxInput = 32 << 10
	// A result repeats the output's last reminderBytes if there is nothing new.
	reminderBytes = 1 << 10
	// A job has answerTime to answer its input, and has done so once it is silent for answerGap.
	answerTime, answerGap = time.Second, 100 * time.Millisecond
)

const jobSchema = `{"type":"object","properties":{"id":{"type":"string"},` +
	`"action":{"type":"string","enum":["output","input","stop"]},` +
	`"text":{"type":"string","description":"The input, sent as it is: end a line with \\n. \\u0004 alone ends it."}},` +
	`"required":["id","action"],"additionalProperties":false}`

type jobInput struct {
	ID     thread.JobID `json:"id"`
	Action string       `json:"action"`
	Text   string       `json:"text"`
}

type jobTool struct{ Jobs }

// JobTool returns the tool that works with the jobs which bash has started.
func JobTool(jobs Jobs) tool.Tool {
	return tool.Tool{
		Spec: model.ToolSpec{Name: jobName, Schema: json.RawMessage(jobSchema),
			Description: "Read a background job's new output, send it input, or stop it."},
		Kind: thread.KindToolCall, Access: policy.Execute, Yields: true,
		Describe: describeJob, Plan: jobTool{jobs}.plan, Run: jobTool{jobs}.run,
	}
}

func (b bash) startJob(ctx context.Context, scope tool.Scope, launch workspace.Launch) tool.Result {
	id, err := b.jobs.Start(ctx, scope.Scope, launch)
	if err != nil {
		return tool.Result{Failed: true, Note: fmt.Sprintf("The job did not start: %v.", err)}
	}
	return tool.Result{Output: fmt.Sprintf("Started job %s\n", id), Note: "It runs until it exits or is stopped, " +
		"also after this turn, and you will be told when it ends. Use the job tool for its output, and wait for " +
		"its exit."}
}

func describeJob(raw json.RawMessage) string {
	var in jobInput
	_ = json.Unmarshal(raw, &in) // Whatever did decode is worth showing.
	id := text.Cut(strings.Join(strings.Fields(string(in.ID)), " "), maxLineBytes)
	switch in.Action {
	case "input":
		return fmt.Sprintf("Send job %s the input %q", id, text.Cut(in.Text, maxLineBytes))
	case "stop":
		return "Stop job " + id
	}
	return "Read the output of job " + id
}

func (t jobTool) plan(ctx context.Context, scope tool.Scope, raw json.RawMessage) (plan tool.Plan, _ error) {
	var in jobInput
	switch err := json.Unmarshal(raw, &in); {
	case err != nil || in.Action != "output" && in.Action != "input" && in.Action != "stop":
		return plan, errors.New(`the arguments must be a job's id, and the action "output", "input" or "stop"`)
	case (in.Action == "input") != (in.Text != ""):
		return plan, errors.New(`text goes with the action "input", which needs some, such as "yes\n"`)
	case len(in.Text) > maxInput:
		return plan, fmt.Errorf("text has %d bytes, and the limit is %d: send it in parts", len(in.Text), maxInput)
	}
	job, _, err := t.Read(ctx, scope.Root, in.ID)
	if plan.Work = in; err != nil || in.Action != "input" || !job.Running() {
		plan.Action = policy.Action{Tool: jobName, Access: policy.Read}
		return plan, err
	}
	// Input is judged with all that the job was given, since that is what it can use.
	reach := job.Reach
	plan.Action = policy.Action{
		Tool: jobName, Access: policy.Execute, Command: job.Command, Input: in.Text, Dir: reach.Dir,
		Exposes: reach.Exposes, Confined: reach.Confined, Escapes: reach.Escapes,
	}
	plan.Action.Needs = thread.Needs{
		Env: without(reach.Given.Env, scope.Granted.Env), Paths: without(reach.Given.Paths, scope.Granted.Paths),
		Hosts: scope.Lacking(reach.Given.Hosts),
	}
	if reach.Confined && (reach.Network && !scope.Network || reach.Workspace != scope.Workspace) {
		plan.Action.Exposes = "the job has the network or the workspace that the thread had when it started"
	}
	plan.Caution = strings.TrimSpace("The job runs: " + text.Cut(job.Command, maxLineBytes) + "\n" +
		caution(workspace.Launch{Action: plan.Action}))
	return plan, nil
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(others, name) })
}

func (t jobTool) run(ctx context.Context, scope tool.Scope, plan tool.Plan, _ func(string)) tool.Result {
	in := plan.Work.(jobInput)
	var err error
	if in.Action == "stop" {
		_, err = t.Stop(ctx, scope.Root, in.ID)
	}
	job, output, readErr := t.Read(ctx, scope.Root, in.ID)
	if err = errors.Join(err, readErr); err != nil {
		return tool.Result{Failed: true, Output: err.Error()}
	}
	if in.Action == "input" {
		return t.send(ctx, scope, job, output.Size(), plan.Action.Input)
	}
	result := shown(job, output.Size())
	if news := output.Since(job.Read); news != "" {
		result.Output += " Its new output:\n" + news
	} else if output.Size() > 0 {
		result.Output += " It has no new output. The last was:\n" + output.Since(output.Size()-reminderBytes)
	} else {
		result.Output += " It has no output."
	}
	return result
}

// shown is a result that tells how a job is, and after which so much of its output counts as read.
func shown(job decide.Job, read int64) tool.Result {
	return tool.Result{Output: job.State(), ExitCode: job.ExitCode, Terminal: true,
		Record: func(step *decide.Step) { step.ReadJob(job.ID, read, !job.Running()) }}
}

// send returns the job's answer, if that comes soon. The action "output" shows it again, with all before it.
func (t jobTool) send(ctx context.Context, scope tool.Scope, job decide.Job, before int64, input string) tool.Result {
	if !job.Running() {
		result := shown(job, 0)
		result.Failed, result.Output = true, result.Output+" So it takes no input."
		return result
	}
	if err := t.Write(ctx, job, input); err != nil {
		return tool.Result{Failed: true, Output: fmt.Sprintf("Job %s did not take the input: %v.", job.ID, err)}
	}
	var answer string
	for range answerTime / answerGap {
		pause.For(ctx, answerGap)
		_, output, err := t.Read(ctx, scope.Root, job.ID)
		if err != nil || answer != "" && answer == output.Since(before) {
			break
		}
		answer = output.Since(before)
	}
	result := tool.Result{Output: fmt.Sprintf("Sent %s to job %s.", text.Count(len(input), "byte"), job.ID)}
	if answer != "" {
		result.Output, result.Terminal = result.Output+" Its output since then:\n"+answer, true
	} else if input[len(input)-1] >= ' ' {
		result.Note = `A program that reads lines waits for a "\n".`
	}
	return result
}
