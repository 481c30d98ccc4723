package rest

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	metricsPath = "/metrics"
	pushPath    = "/v1/push/subscriptions"
	threadsPath = "/v1/threads"
	threadPath  = threadsPath + "/{id}"
	turnPath    = threadPath + "/turns/{turn}"
)

func (s *server) allRoutes() []*route {
	return slices.Concat(s.runtimeRoutes(), s.threadRoutes(), s.fileRoutes(), s.chatRoutes(), s.supervisionRoutes())
}

func (s *server) runtimeRoutes() []*route {
	do := s.Service
	return []*route{
		at("GET /health", "health", "Check that the daemon can serve", s.health).withoutToken(),
		at("GET /health/live", "live", "Check that the process answers", live).withoutToken(),
		at("GET /openapi.json", "getOpenAPI", "Get this document", sync.OnceValues(s.openAPI)).withoutToken(),
		at("GET /v1/runtime/info", "getInfo", "Describe the daemon", s.info).withoutToken(),
		at("GET "+metricsPath, "getMetrics", "Get this node's metrics", do.Metrics),
		at("GET /v1/workspace/status", "getWorkspaceStatus", "Describe the default workspace", do.WorkspaceStatus),
		at("GET /v1/workspace/setup", "getSetup", "List what a workspace holds for agents", do.Setup),
		at("GET /v1/trust/review", "reviewTrust", "Say what a directory would run or allow", do.ReviewTrust),
		at("POST /v1/trust", "trust", "Trust a directory as its review showed it", do.Trust),
		at("GET /v1/trust", "listTrust", "List the trusted directories", do.Trusted),
		at("DELETE /v1/trust", "revokeTrust", "Withdraw the trust that reaches a directory", do.RevokeTrust),
		at("GET /v1/providers", "listProviders", "List the model providers and external agents", do.Providers),
		at("POST /v1/config/reload", "reloadConfig", "Read the config again, for the turns from now on", do.Reload),
	}
}

func (s *server) threadRoutes() []*route {
	const threads, one, turn = threadsPath, threadPath, turnPath
	const created, accepted = http.StatusCreated, http.StatusAccepted
	do := s.Service
	return []*route{
		at("POST "+threads, "createThread", "Create a thread", do.CreateThread).answers(created),
		at("GET "+threads, "listThreads", "List threads, latest first", do.Threads),
		at("GET "+threads+"/summary", "listSummaries", "List and search summaries of threads", do.Summaries),
		at("GET "+one, "getSnapshot", "Get a thread as of one event", do.Snapshot).inBulk(),
		at("GET "+one+"/summary", "getSummary", "Get a thread as a list shows it", do.Summary),
		at("PATCH "+one, "updateThread", "Change a thread's settings", do.UpdateThread),
		at("DELETE "+one, "deleteThread", "Delete an idle thread and its children", do.DeleteThread),
		at("POST "+one+"/resume", "resumeThread", "Get a thread, which is always ready to go on", do.Thread),
		at("POST "+one+"/fork", "forkThread", "Make a thread with this one's finished turns", do.Fork).answers(created),
		at("POST "+one+"/undo", "undoTurns", "Fork a thread without its last prompts", do.Undo).answers(created),
		at("POST "+one+"/retry", "retryTurn", "Undo, and start a turn on the fork", do.Retry).answers(created),
		at("GET "+one+"/diff", "getDiff", "Show what a thread's turns changed in files", do.Diff).inBulk(),
		at("GET "+one+"/events", "streamThread", "Replay a thread's events, then follow them", do.Events),
		at("GET /v1/events", "streamAll", "Follow the events of all threads, without deltas", do.AllEvents),

		at("POST "+one+"/turns", "startTurn", "Start or queue a turn", do.StartTurn).answers(created),
		at("POST "+one+"/compact", "compactThread", "Replace the model's history with a summary", do.Compact).
			answers(accepted),
		at("GET "+turn, "getTurn", "Get a turn, or wait until it settles or needs someone", s.getTurn),
		at("POST "+turn+"/steer", "steerTurn", "Add a message to an active turn", do.Steer),
		at("POST "+turn+"/wake", "wakeTurn", "Make a waiting turn try again now", do.Wake),
		at("POST "+one+"/signals", "postSignal", "Give a thread a signal to wait for", do.Signal).answers(accepted),
		at("POST "+turn+"/interrupt", "interruptTurn", "Stop a turn and its children, as interrupted", do.Interrupt),
		at("POST "+turn+"/cancel", "cancelTurn", "Stop or withdraw a turn and its children, as canceled", do.Cancel),

		at("GET "+one+"/worktree", "getWork", "Describe what a thread's worktree holds", do.Work),
		at("POST "+one+"/worktree/merge", "mergeWorktree", "Bring its work into the user's checkout", do.MergeWorktree),
		at("DELETE "+one+"/worktree", "removeWorktree", "Remove it, and keep the thread", do.RemoveWorktree),

		at("GET "+one+"/todos", "listTodos", "Get the agent's to-do list", do.Todos),
		at("POST "+one+"/side-questions", "askAside", "Ask the model, and leave the thread as it is", do.AskAside),

		at("GET "+one+"/jobs", "listJobs", "List a thread's background commands, oldest first", do.Jobs),
		at("GET "+one+"/jobs/{job}", "getJob", "Get a job, with its output", do.Job),
		at("DELETE "+one+"/jobs/{job}", "stopJob", "Stop a job, and wait until it has ended", do.StopJob),

		at("POST /v1/schedules", "createSchedule", "Start a turn at set times", do.CreateSchedule).answers(created),
		at("GET /v1/schedules", "listSchedules", "List the schedules, oldest first", do.Schedules),
		at("GET /v1/schedules/{id}", "getSchedule", "Get a schedule and its latest ticks", do.Schedule),
		at("PATCH /v1/schedules/{id}", "updateSchedule", "Change, pause or resume a schedule", do.UpdateSchedule),
		at("DELETE /v1/schedules/{id}", "deleteSchedule", "Delete a schedule, but not its threads", do.DeleteSchedule),
		at("POST /v1/schedules/{id}/run", "runSchedule", "Start a schedule's turn now", do.RunSchedule).
			answers(created),
	}
}

func (s *server) supervisionRoutes() []*route {
	const one, turn = threadPath, turnPath
	const ok, created, accepted = http.StatusOK, http.StatusCreated, http.StatusAccepted
	do := s.Service
	return []*route{
		at("GET "+one+"/export", "exportThread", "Export a thread and its children", do.Export).
			answers(ok, typeExport, typeMarkdown),
		at("POST /v1/import", "importThreads", "Import the threads of an export: all or none", do.Import),
		at("GET /v1/backup", "backUp", "Copy the whole store, as a SQLite file", do.Backup).answers(ok, typeBackup),

		at("GET /v1/inbox", "listInbox", "List every pending request, oldest first", do.Inbox),
		at("GET /v1/requests/{id}", "getRequest", "Get a pending request, or how it ended", do.Request),
		at("GET "+one+"/rules", "listRules", "List the rules and grants that apply, by source", do.Rules),
		at("GET /v1/waiting", "countWaiting", "Count the waiting turns by kind", do.WaitCounts),
		at("POST /v1/approvals/{id}", "decideApproval", "Allow or deny a tool call", do.Decide),
		at("POST /v1/user-input/{thread}/{id}", "answerQuestions", "Answer the model's questions", do.AnswerQuestions),
		at("POST "+turn+"/tool-calls/{call}/result", "resolveToolCall", "Give a client tool's result",
			do.ResolveClientCall).answers(accepted),
		at("GET "+turn+"/tool-calls/{call}/result", "getToolResult", "Read a call's result back", do.CallResult),
		at("GET /v1/operations", "listOperations", "List the operation ledger, oldest first", do.Operations),
		at("GET /v1/audit", "listAudit", "List who allowed what, oldest first", do.AuditLog),
		at("GET /v1/usage", "getUsage", "Sum the tokens and cost of model calls", do.Usage),

		at("GET /v1/me", "getIdentity", "Say who the caller is, and what it may do", do.Identity),
		at("POST /v1/login-links", "createLoginLink", "Make a one-time link for a browser", s.newLoginLink).
			answers(created),
		at("POST /v1/logins", "logIn", "Trade a link's code for a login", s.logIn).answers(created).withoutToken(),
		at("GET /v1/logins", "listLogins", "List the browsers that are logged in", do.Logins),
		at("DELETE /v1/logins", "revokeLogins", "End every login and unused link", do.RevokeLogins),
		at("DELETE /v1/logins/{id}", "revokeLogin", "End a login", do.RevokeLogin),

		at("GET /v1/push/key", "getPushKey", "Get the key that a browser subscribes with", do.PushKey),
		at("POST "+pushPath, "subscribePush", "Notify this browser", do.Subscribe).answers(created),
		at("GET "+pushPath, "listPushSubscriptions", "List the browsers that are notified", do.PushSubscriptions),
		at("DELETE "+pushPath, "unsubscribePush", "Stop notifying this browser", do.Unsubscribe),
		at("POST "+pushPath+"/test", "testPush", "Send this browser a test notice", do.TryPush),

		at("POST /v1/tokens", "mintToken", "Make a token for an owner, or for staff", do.MintToken).answers(created),
		at("GET /v1/tokens", "listTokens", "List the live tokens, oldest first", do.Tokens),
		at("DELETE /v1/tokens/{id}", "revokeToken", "End a token and its streams", do.RevokeToken),
		at("GET /v1/owners/{id}", "getStanding", "Say how an owner stands against its limits", do.Standing),
		at("POST /v1/owners/{id}/keys", "setOwnerKey", "Store an owner's own key for a provider", do.SetOwnerKey),
		at("GET /v1/owners/{id}/keys", "listOwnerKeys", "List an owner's keys, without the keys", do.OwnerKeys),
		at("DELETE /v1/owners/{id}/keys/{provider}", "removeOwnerKey", "Remove an owner's key", do.RemoveOwnerKey),

		at("GET /v1/owners", "listOwners", "List the owners who have a thread", do.Owners),
		at("DELETE /v1/owners/{id}", "eraseOwner", "Stop and erase all that is an owner's", do.EraseOwner),
	}
}

type health struct {
	// Status is always "ok".
	Status string `json:"status"`
}

func (s *server) health() (health, error) { return health{"ok"}, s.Service.Ready() }

// live stays well while the database is away, which no restart would mend.
func live() (health, error) { return health{"ok"}, nil }

type info struct {
	// Service is always "holdfast".
	Service string `json:"service"`
	// Version is that of the daemon.
	Version string `json:"version"`
	// BindHost is the address that it listens on.
	BindHost string `json:"bind_host"`
	// Port is the port that it listens on.
	Port uint16 `json:"port"`
	// AuthRequired is always true.
	AuthRequired bool `json:"auth_required"`
	// Capabilities names features that it has, for clients that ask before they use one.
	Capabilities map[string]bool `json:"capabilities"`
}

func (s *server) info() (info, error) {
	return info{
		Service: "holdfast", Version: s.Version, BindHost: s.Address.Addr().String(), Port: s.Address.Port(),
		AuthRequired: true,
		Capabilities: map[string]bool{
			"threads": true, "turns": true, "turn_steer": true, "turn_interrupt": true, "turn_queue": true,
			"event_replay": true, "external_tools": true, "child_agents": true, "inbox": true,
			"idempotency_keys": true, "usage": true, "budgets": true,
		},
	}, nil
}

type patience struct {
	Wait float64 `query:"wait" minimum:"0" maximum:"86400" doc:"Seconds to wait."`
}

// getTurn tells a client to ask again if a shutdown may have cut its wait short.
func (s *server) getTurn(ctx context.Context, x *exchange, id thread.ID, turn thread.TurnID, p patience,
) (thread.Turn, error) {
	got, err := s.Service.WaitTurn(ctx, x.who, id, turn, time.Duration(p.Wait*float64(time.Second)))
	if s.Service.Stopping() {
		x.Header().Set("Retry-After", "1")
	}
	return got, err
}
