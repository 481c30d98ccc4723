// Package telemetry derives metrics and traces from what a node commits, so no
// other package is instrumented, and nothing that was rolled back is counted.
//
// Spans go through the OpenTelemetry SDK, but the package writes OTLP and Prometheus's
// format itself: the libraries for those initialize at every start of the process,
// used or not. Its tests read the output with the official definitions.
package telemetry

import (
	"cmp"
	"maps"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Metrics counts what this node has done since it started.
type Metrics struct {
	version string
	started time.Time
	all     []*family

	events, turns, turnTime, resumes, tools, asked *family
	calls, callTime, tokens, cost, unpriced        *family
	requests, requestTime                          *family
}

// NewMetrics returns metrics that are all zero.
func NewMetrics(version string) *Metrics {
	m := &Metrics{version: version, started: time.Now()}
	add := func(name, help string, buckets []float64, by ...string) *family {
		f := &family{name: name, help: help, labels: by, buckets: buckets, series: map[labels]*series{}}
		m.all = append(m.all, f)
		return f
	}
	quick, slow := []float64{.001, .005, .025, .1, .5, 2.5, 10}, []float64{.1, .5, 2, 5, 15, 60, 300, 1800, 7200}
	route := []string{"provider", "model"}
	m.events = add("events_total", "Events committed.", nil)
	m.turns = add("turns_total", "Turns that ended, children included.", nil, "status", "error_code")
	m.turnTime = add("turn_duration_seconds", "From a turn's start to its end, waits included.", slow)
	m.resumes = add("turns_resumed_total", "Turns that went on after a restart or a takeover.", nil)
	m.tools = add("tool_calls_total", "Tool calls that ended.", nil, "kind", "status")
	m.asked = add("requests_total", "Approvals, questions, client tool calls and limits opened.", nil, "kind")
	m.calls = add("model_calls_total", "Model calls that entered the usage ledger.", nil, route...)
	m.callTime = add("model_call_duration_seconds", "From a model call's dispatch to its end.", slow, route...)
	m.tokens = add("model_tokens_total", "Tokens, as in the usage totals.", nil, "provider", "model", "class")
	m.cost = add("model_cost_usd_total", "The cost of the priced calls.", nil, route...)
	m.unpriced = add("model_calls_unpriced_total", "Model calls whose cost is unknown.", nil, route...)
	m.requests = add("http_requests_total", "API requests answered.", nil, "route", "status")
	m.requestTime = add("http_request_duration_seconds", "Time until the answer began.", quick, "route")
	return m
}

// Committed counts a transaction.
func (m *Metrics) Committed(changes *decide.Changes) {
	m.events.add(float64(len(changes.Events)), labels{})
	for _, e := range changes.Events {
		if e.Name == thread.TurnResumed {
			m.resumes.add(1, labels{})
		}
	}
	for _, turn := range endedTurns(changes) {
		m.turns.add(1, labels{string(turn.Status), string(turn.ErrorCode)})
		if !turn.StartedAt.IsZero() {
			m.turnTime.add(turn.EndedAt.Sub(turn.StartedAt).Seconds(), labels{})
		}
	}
	for _, call := range endedCalls(changes) {
		m.tools.add(1, labels{string(call.Kind), string(call.Status)})
	}
	for _, r := range changes.Requests {
		if r.Status == decide.RequestPending && r.Asks() {
			m.asked.add(1, labels{string(r.Kind)})
		}
	}
	// A quota's request is saved again after each try, but announced once.
	for _, notice := range changes.Notices {
		if notice.Data.RequestKind == thread.RequestLimit {
			m.asked.add(1, labels{string(thread.RequestLimit)})
		}
	}
	for _, charge := range changes.Charges {
		m.charged(charge, changes.At)
	}
}

func (m *Metrics) charged(c decide.Charge, now time.Time) {
	provider, model := cmp.Or(c.Route.ProviderID, c.Route.Provider), c.Route.Model
	route := labels{provider, model}
	m.calls.add(1, route)
	m.callTime.add(max(now.Sub(c.Route.DispatchedAt).Seconds(), 0), route)
	m.cost.add(float64(c.Cost)/1e9, route)
	if c.Reasons != 0 {
		m.unpriced.add(1, route)
	}
	m.tokens.add(float64(c.Input), labels{provider, model, "input"})
	m.tokens.add(float64(c.Cached), labels{provider, model, "cached"})
	m.tokens.add(float64(c.CacheWrite), labels{provider, model, "cache_write"})
	m.tokens.add(float64(c.Output), labels{provider, model, "output"})
}

// Answered counts a request to a route, which is a pattern and so holds no id.
func (m *Metrics) Answered(route string, status int, took time.Duration) {
	m.requests.add(1, labels{route, strconv.Itoa(status)})
	m.requestTime.add(took.Seconds(), labels{route})
}

// Now is the state of a node at one moment.
type Now struct {
	// Backlog is nil if the database could not be asked.
	Backlog              *store.Backlog
	Running, Subscribers int
}

// Text gives all metrics in Prometheus's text format.
func (m *Metrics) Text(now Now) string {
	var w strings.Builder
	gauge := func(name, help string, value int64, pairs ...string) {
		describe(&w, name, "gauge", help)
		sample(&w, name, float64(value), pairs...)
	}
	gauge("build_info", "The version, as a label.", 1, pair("version", m.version))
	gauge("start_time_seconds", "When the runtime started, in Unix time.", m.started.Unix())
	gauge("turns_running", "Turns that this node is working on.", int64(now.Running))
	gauge("subscribers", "Event streams and waits that are open on this node.", int64(now.Subscribers))
	const up = "Whether the database answered this scrape."
	if b := now.Backlog; b == nil {
		gauge("database_up", up, 0)
	} else {
		gauge("database_up", up, 1)
		gauge("turns_unsettled", "Turns that have not ended, on all nodes.", b.Turns)
		gauge("turns_runnable", "Turns that wait only for a node.", b.Runnable)
		writeWaiting(&w, b.Waiting)
		gauge("requests_pending", "Approvals, questions, client tool calls and limits that wait.", b.Requests)
		gauge("operations_open", "Answers and stops that have yet to be delivered.", b.Operations)
		gauge("outbox_size", "Webhooks and log entries that have yet to be sent.", b.Outbox)
	}
	process := []metrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/gc/heap/live:bytes"}}
	metrics.Read(process)
	gauge("goroutines", "Goroutines in the process.", int64(process[0].Value.Uint64()))
	gauge("heap_live_bytes", "The Go heap that the last collection left.", int64(process[1].Value.Uint64()))
	for _, f := range m.all {
		f.write(&w)
	}
	return w.String()
}

// writeWaiting has a zero for each kind that no turn waits for, so that a series falls and does not vanish.
func writeWaiting(w *strings.Builder, counts []thread.WaitCount) {
	turns := map[thread.RequestKind]int64{
		thread.RequestApproval: 0, thread.RequestUserInput: 0, thread.RequestToolCall: 0, thread.RequestChild: 0,
		thread.RequestProvider: 0, thread.RequestBudget: 0, thread.RequestTimer: 0, thread.RequestSignal: 0,
		thread.RequestJob: 0, thread.RequestPlace: 0,
	}
	for _, count := range counts {
		turns[count.Kind] = count.Turns
	}
	describe(w, "turns_waiting", "gauge", "Turns that wait, on all nodes, by their first wait.")
	for _, kind := range slices.Sorted(maps.Keys(turns)) {
		sample(w, "turns_waiting", float64(turns[kind]), pair("kind", string(kind)))
	}
}
