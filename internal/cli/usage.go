package cli

import (
	"cmp"
	"context"
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/tui/follow"
	"github.com/holdfast-runtime/holdfast/internal/tui/tty"
	"github.com/holdfast-runtime/holdfast/thread"
)

func (p program) usage() *cobra.Command {
	c := p.Declare("usage", "Show the tokens and cost of model calls")
	c.Long = `Sum the tokens and cost of model calls, those of deleted threads included. A TIME is
a date in UTC, an RFC 3339 time, or an age such as 90m, 24h or 7d.`
	c.Example = `  holdfast usage --since 7d
  holdfast usage --by model --since 2026-09-01 --until 2026-09-30
  holdfast usage --by thread --csv > usage.csv`
	query := thread.UsageQuery{GroupBy: thread.ByDay}
	groups := []string{"day", "model", "provider", "thread", "owner"}
	addMoment(c, "since", "only calls from this `TIME` on", &query.Since, 0)
	addMoment(c, "until", "only calls up to this `TIME`, or to the end of this date", &query.Until, lastMoment)
	c.Parsed("by", "a row per `GROUP`: day (the default), model, provider, thread or owner", func(by string) error {
		if query.GroupBy = thread.UsageGroup(by); !slices.Contains(groups, by) {
			return fmt.Errorf("--by %.80q is not one of day, model, provider, thread and owner", by)
		}
		return nil
	})
	c.Complete("by", cobra.FixedCompletions(groups, onlyTheseWords))
	typed := c.Flags().String("thread", "", "only the thread with this `ID`, and its children")
	c.Complete("thread", p.completer(command.Many, lookUpThreads))
	addSelection(c, &query.Owner, &query.TaskID, &query.Metadata)
	asCSV := c.Flags().Bool("csv", false, "print the rows as CSV")
	c.JSON("the report as JSON")
	c.Refuse("--csv does not go with --json: give one of them", func() bool { return *asCSV && p.AsJSON })
	return c.Calls(func(ctx context.Context, _ []string) error {
		if *typed != "" {
			// A deleted thread is not found, and still has its usage.
			th, err := p.findThread(ctx, *typed)
			if err != nil && thread.CodeOf(err) != thread.CodeNotFound {
				return err
			}
			query.Thread = cmp.Or(th.ID, thread.ID(*typed))
		}
		report, err := p.API.Usage(ctx, query)
		if err == nil && *asCSV {
			var rows strings.Builder
			err = csv.NewWriter(&rows).WriteAll(usageRecords(report))
			p.Stream(rows.String())
			return err
		}
		return p.Report(report, err, func() { p.showUsage(report) })
	})
}

// lastMoment is how long into a day its end is.
const lastMoment = 24*time.Hour - time.Millisecond

// addMoment adds a flag for a time, an age, or a date that stands for so long into its day.
func addMoment(c *command.Command, name, help string, moment *time.Time, intoDay time.Duration) {
	c.Parsed(name, help, func(given string) error {
		count, inDays := strings.CutSuffix(given, "d")
		if at, err := time.Parse(time.RFC3339, given); err == nil || given == "" {
			*moment = at
		} else if day, err := time.Parse(time.DateOnly, given); err == nil {
			*moment = day.Add(intoDay)
		} else if age, err := time.ParseDuration(given); err == nil && age >= 0 {
			*moment = time.Now().Add(-age)
		} else if days, err := strconv.ParseUint(count, 10, 16); err == nil && inDays {
			*moment = time.Now().AddDate(0, 0, -int(days))
		} else {
			return fmt.Errorf("--%s %.80q is not a time: write it as 2026-09-01, 2026-09-01T12:00:00Z, 24h or 7d",
				name, given)
		}
		return nil
	})
}

func (p program) showUsage(report thread.UsageReport) {
	if len(report.Buckets) == 0 {
		when := ""
		if cmp.Or(report.Since, report.Until) != nil {
			when = " in that time"
		}
		p.Notef(tty.Plain, "No model call is recorded%s.", when)
		return
	}
	table := tty.Table{Align: append([]tty.Alignment{tty.Left}, slices.Repeat([]tty.Alignment{tty.Right}, 7)...)}
	add := func(style tty.Style, key string, t thread.UsageTotals) {
		cells := append([]string{follow.OneLine(key), grouped(t.ModelCalls)}, tokenCounts(t, grouped, "unknown")...)
		table.AddText(style, append(cells, costCell(t))...)
	}
	table.AddText(tty.Bold, strings.ToUpper(string(report.GroupBy)),
		"CALLS", "INPUT", "CACHED", "CACHE WRITE", "OUTPUT", "REASONING", "COST")
	for _, bucket := range report.Buckets {
		add(tty.Plain, bucket.Key, bucket.UsageTotals)
	}
	add(tty.Bold, "total", report.Totals)
	p.Print(table.Lines()...)
	if !report.Totals.CostComplete {
		p.Notef(tty.Dim, "Some costs are not known (%s). A + marks a subtotal.", reasonWords(report.Totals, ", "))
	}
	if calls := report.Totals.UnknownUsageCalls; calls > 0 {
		p.Notef(tty.Dim, "The tokens of %s of the calls are not known, and are in no count.", grouped(calls))
	}
}

// tokenCounts are a row's counts of tokens, or unknown for each if none of its
// calls reported any.
func tokenCounts(t thread.UsageTotals, format func(int64) string, unknown string) []string {
	if t.ModelCalls > 0 && t.UnknownUsageCalls == t.ModelCalls {
		format = func(int64) string { return unknown }
	}
	counts := []int64{t.InputTokens, t.CachedTokens, t.CacheWriteTokens, t.OutputTokens, t.ReasoningTokens}
	return lists.Map(counts, format)
}

func costUnknown(t thread.UsageTotals) bool { return !t.CostComplete && t.CostUSD == 0 }

// usageRecords has no row of totals, which a sum over a column would count twice.
// What is unknown is an empty cell.
func usageRecords(report thread.UsageReport) [][]string {
	records := [][]string{{
		string(report.GroupBy), "model_calls", "unknown_usage_calls", "input_tokens", "cached_tokens",
		"cache_write_tokens", "output_tokens", "reasoning_tokens", "cost_usd", "cost_complete", "unpriced_reasons",
	}}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for _, b := range report.Buckets {
		cost := strconv.FormatFloat(b.CostUSD, 'f', -1, 64)
		if costUnknown(b.UsageTotals) {
			cost = ""
		}
		record := append([]string{noFormula(b.Key), number(b.ModelCalls), number(b.UnknownUsageCalls)},
			tokenCounts(b.UsageTotals, number, "")...)
		records = append(records,
			append(record, cost, strconv.FormatBool(b.CostComplete), noFormula(reasonWords(b.UsageTotals, " "))))
	}
	return records
}

// formula matches where a spreadsheet would run text: at the cell's start, and
// after a separator at which some locales split a line.
var formula = text.Lazy(`((?:^|[;,\t\r\n])[\s\v\x85\pZ"]*)([-=+@＝＋－＠])`)

func noFormula(cell string) string { return formula().ReplaceAllString(cell, "$1'$2") }

func reasonWords(t thread.UsageTotals, separator string) string {
	word := func(reason thread.UnpricedReason) string { return string(reason) }
	return strings.Join(lists.Map(t.UnpricedReasons, word), separator)
}

// grouped writes a count with commas.
func grouped(count int64) string {
	digits := strconv.FormatInt(count, 10)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

func costCell(t thread.UsageTotals) string {
	cost := fmt.Sprintf("$%.4f", t.CostUSD)
	switch {
	case costUnknown(t):
		return "unknown"
	case t.CostUSD == 0 && t.PricedTurns == 0 && t.NonmeteredTurns > 0:
		return "not metered"
	case 0 < t.CostUSD && t.CostUSD < 0.0001:
		cost = "$" + strconv.FormatFloat(t.CostUSD, 'f', -1, 64)
	}
	if !t.CostComplete {
		cost += "+"
	}
	return cost
}

// costSoFar is empty for a thread that has called no model.
func costSoFar(spent thread.UsageTotals) string {
	switch {
	case spent.ModelCalls == 0:
		return ""
	case costUnknown(spent):
		return "cost unknown"
	}
	return costCell(spent)
}
