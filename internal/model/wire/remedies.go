package wire

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model"
	"github.com/holdfast-runtime/holdfast/thread"
)

// remedy offers concessions, the least first, for a refusal that has some words.
type remedy struct {
	words  func() *regexp.Regexp
	offers func(negotiation) []concession
	// anyFailure says that it is also for a request that is too long or costs too much.
	anyFailure bool
}

const (
	capWords     = `max_?(completion_|output_|new_)?tokens`
	unknownWords = `unsupported|(not|n't) (support|allowed|permitted)|unknown|unrecogni[sz]ed|unexpected|extra`

	withoutReasoning = "without the model's earlier reasoning"
)

// remedies are tried in order. The last has no words, and so takes any refusal.
var remedies = []remedy{
	on(narrowNamedTool, `tool|function`),
	on(quirk("without asking for encrypted reasoning", func(q *Quirks) { q.NoInclude = true }),
		named("include"), `encrypted.content.{0,30}not supported`),

	on(remove("with a placeholder for missing reasoning", Gaps),
		`reasoning.content.{0,80}(missing|must be|required)|missing.{0,20}reasoning_content`),
	on(remove(withoutReasoning, Reasoning), besides(`reasoning_(content|details)|messages.{0,30}\breasoning\b`)),
	on(fixed(withoutReasoning, thisRequest, func(a *Request) { a.omitted.Afresh = true }),
		`bound to a different|signature|invalid .?data.? in|thinking.* cannot be modified`,
		`could not be verified|decrypt`,
		`encrypted.content|item with id .* not found|provided without its required|reasoning_details|extra_content`),
	on(remove("with null for an empty text", EmptyTexts), `(text|content).{0,40}(empty|blank|non-whitespace)`),

	on(fewerTools, `tools.{0,80}(maximum|at most|more than|too many)|(maximum|at most|more than|too many).{0,40}tools`),
	on(withoutPDFs, `pdf|document|input_file|file_data|\bfiles?\b|content\[\]\.type`),
	on(withoutImages, `image|vision|multi-?modal`),

	on(quirk("without stream_options", func(q *Quirks) { q.NoStreamOptions = true }), `stream_options|include_usage`),
	on(quirk("without tool_stream", func(q *Quirks) { q.ToolStream = false }), `tool_stream`),
	on(quirk("without prompt_cache_key", func(q *Quirks) { q.CacheKey = false }), `prompt_cache_key`),
	on(quirk("without cache_control", func(q *Quirks) { q.NoMarkers = true }), `cache_control`),
	on(quirk("without store", func(q *Quirks) { q.NoStore = true }), named("store")),
	on(quirk("without streaming", func(q *Quirks) { q.NoStream = true }),
		named("stream"), `streaming is not supported`),
	on(quirk("with the system prompt as a user's message", func(q *Quirks) { q.NoSystem = true }),
		besides(`system.{0,2} (role|message|prompt)|role.{0,40}\Wsystem`), `developer instruction`),
	on(renameCap, besides(capWords)),
	{offers: lowerCap, anyFailure: true, words: model.Words(capWords,
		`(completion|output) tokens|in the (completion|output)|tokens per min|model token limit`)},
	on(renameCap, capWords),
	on(withoutSchema, `response_format|text\.format|output_config\.format|output_format|json.schema|structured output`),

	on(quirk("without asking for readable reasoning", func(q *Quirks) { q.Summaries = false }),
		`reasoning[ .]summar|thinking.{0,12}display`, named("summary|display")),
	// This is about one history, such as a run of calls that another model began.
	on(fixed("without thinking", thisRequest, stopThinking), `messages\W+\d.*thinking|thinking block`),
	on(otherEffort, `effort|reasoning|think`),
	on(otherThinking, `adaptive|thinking\.type|output_config`),
	on(withoutEffort, `effort|reasoning|think|budget_tokens|output_config`),

	on(narrowSomeTool, `schema|grammar|(tool|function).?(declaration|parameters|definition)|invalid tools?\b[^ _]`),
	on(fixed("without tools", thisRequest, func(a *Request) { a.Tools = nil }), named("tools"),
		`support (tool|function)|(tools|(tool|function).(use|calling|calls)).? (is |are )?(not |un)supported`,
		`tool.choice.? requires|requires --jinja`),

	on(guess),
}

func on(offers func(negotiation) []concession, words ...string) remedy {
	return remedy{words: model.Words(words...), offers: offers}
}

// besides matches a subject near a word that says that the service does not know it.
func besides(subject string) string {
	return fmt.Sprintf(`(%s).{0,60}(%s)|(%[2]s).{0,60}(%[1]s)`, subject, unknownWords)
}

// named matches a field whose name is also a plain word, where it is not used as one.
func named(field string) string {
	const opened, ended = `[:'"\x60] ?`, `\)|\.?$|\. `
	return fmt.Sprintf(`(%[1]s)[^.]{0,40}`+opened+`(%[2]s)(['"\x60\\,]|`+ended+`)|`+
		`(param|parameter|field|argument):? (%[2]s)(`+ended+`)|`+
		opened+`(%[2]s)\W{1,16}(is |was |msg\W+)?(%[1]s)`, unknownWords, field)
}

func offer(how string, scope scope, apply func(*Request)) []concession {
	return []concession{{how: how, scope: scope, apply: apply}}
}

// fixed makes the same offer whatever the refusal says.
func fixed(how string, scope scope, apply func(*Request)) func(negotiation) []concession {
	return func(negotiation) []concession { return offer(how, scope, apply) }
}

// quirk is for a field that a service takes or not, whatever else a request holds.
func quirk(how string, change func(*Quirks)) func(negotiation) []concession {
	return fixed(how, thisModel, func(a *Request) { change(&a.Quirks) })
}

// remove is for content that a service takes in no history.
func remove(how string, kind Content) func(negotiation) []concession {
	return fixed(how, thisModel, func(a *Request) { a.history = a.history.without(kind) })
}

// guess is for a refusal that names nothing, and that a second try would repeat.
func guess(r negotiation) []concession {
	if r.Retryable {
		return nil
	}
	return slices.Concat(withoutSchema(r), withoutPDFs(r)[:1], withoutImages(r))
}

func withoutSchema(r negotiation) []concession {
	refused := r.OutputSchema
	return offer("without the answer's schema, which is still checked", thisModel, func(a *Request) {
		if bytes.Equal(a.OutputSchema, refused) {
			a.OutputSchema = nil
		}
	})
}

// withoutPDFs spares the images if it can. An earlier PDF, which another model took, goes only with them.
func withoutPDFs(negotiation) []concession {
	return []concession{
		{apply: func(a *Request) { a.omitted.Unread = true }},
		{apply: func(a *Request) { a.omitted.Blind = blindToAll }},
	}
}

// withoutImages tries the newest first, since the service has accepted the others before.
func withoutImages(negotiation) []concession {
	return []concession{
		{apply: func(a *Request) { a.omitted.Blind = max(a.omitted.Blind, blindToLatest) }},
		{apply: func(a *Request) { a.omitted.Blind = blindToAll }},
	}
}

func renameCap(r negotiation) []concession {
	other := !r.Quirks.CompletionTokensCap
	rename := quirk("with the other name for its output cap", func(q *Quirks) { q.CompletionTokensCap = other })
	return append(rename(r), quirk("without an output cap", func(q *Quirks) { q.NoCap = true })(r)...)
}

var (
	numbers    = model.Words(`\b\d+(,\d{3})*\b`)
	tooMuch    = model.Words(`too (large|high|big|many)|exceed|range|maximum|limit`)
	affordable = model.Words(`can only afford \d+`)
)

// lowerCap is for a cap that is more than the model writes, than leaves room for a
// prompt, or than the account can pay for.
func lowerCap(r negotiation) []concession {
	const least = 1024
	current := cmp.Or(r.MaxTokens, math.MaxInt32)
	lower, scope, how := 0, thisModel, "with a lower output cap"
	switch {
	case r.Code == thread.CodeQuota:
		lower, scope = largestBelow(affordable().FindString(r.Message), current), thisRequest
		how = "with an output cap that the account's credit still covers"
	case r.MaxTokens == 0:
	case r.Code == thread.CodeContextTooLong && r.Limit > 0:
		lower = max(r.Limit/4, least)
	case r.Rejected:
		if lower = largestBelow(r.Message, current); lower < least && tooMuch().MatchString(r.Message) {
			lower = current / 2
		}
	}
	if lower < least || lower >= current {
		return nil
	}
	return offer(how, scope, func(a *Request) { a.MaxTokens = min(cmp.Or(a.MaxTokens, lower), lower) })
}

func largestBelow(words string, bound int) (largest int) {
	for _, digits := range numbers().FindAllString(words, -1) {
		if n, err := strconv.Atoi(strings.ReplaceAll(digits, ",", "")); err == nil && n < bound {
			largest = max(largest, n)
		}
	}
	return largest
}
