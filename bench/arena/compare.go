//go:build linux

package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
)

// measure is one row of the comparison.
type measure struct {
	label, scenario, field string
	// higher says that more is better.
	higher bool
}

var measures = []measure{
	{"one short turn, ms", "sequential", "turn_ms_p50", false},
	{"turns a second, 32 threads", "throughput", "turns_per_s", true},
	{"start until ready, ms", "start", "ready_ms", false},
	{"idle memory, MiB", "start", "idle_rss_mib", false},
	{"100 live streams: peak memory, MiB", "stream100", "peak_rss_mib", false},
	{"100 live streams: p50 lag, ms", "stream100", "lag_ms_p50", false},
	{"100 live streams: p99 lag, ms", "stream100", "lag_ms_p99", false},
	{"opening 205 turns, ms", "long", "history_ms", false},
	{"disk for a short turn, bytes", "long", "disk_bytes_per_turn", false},
	{"coding: time, s", "coding", "turn_s", false},
	{"coding: CPU, s", "coding", "cpu_s_per_turn", false},
	{"coding: sent to the model, MB", "coding", "model_mb_per_turn", false},
	{"fleet: turns a second", "fleet", "turns_per_s", true},
	{"fleet: peak memory, MiB", "fleet", "peak_pss_mib", false},
}

// compare reads result lines and writes a Markdown table. Where a scenario ran
// more than once, it gives the median.
func compare(lines io.Reader, table io.Writer) {
	results := lists.Map(strings.Split(string(must.Get(io.ReadAll(lines))), "\n"), gjson.Parse)
	products := []string{"holdfast", "codex", "opencode1", "opencode2"}
	fmt.Fprintf(table, "| measure | %s | against the best peer |\n|%s\n", strings.Join(products, " | "),
		strings.Repeat(" --- |", len(products)+2))
	marked := false
	for _, m := range measures {
		cells, figures := []string{m.label}, make([]float64, len(products))
		for i, product := range products {
			var mark string
			figures[i], mark = m.figure(results, product)
			cells, marked = append(cells, threeDigits(figures[i])+mark), marked || mark != ""
		}
		fmt.Fprintf(table, "| %s | %s |\n", strings.Join(cells, " | "), m.lead(figures[0], figures[1:]))
	}
	if marked {
		fmt.Fprintf(table, "\n%s Stopped at the deadline, and worked out from the steps that were finished.\n", cutMark)
	}
}

const cutMark = "†"

// figure is zero if no run gave one. It has a mark if one of those runs was cut short.
func (m measure) figure(results []value, product string) (_ float64, mark string) {
	var samples []float64
	for _, result := range results {
		if result.Get("scenario").Str == m.scenario && result.Get("product").Str == product &&
			!result.Get("error").Exists() && result.Get(m.field).Exists() {
			if samples = append(samples, result.Get(m.field).Num); result.Get("cut").Bool() {
				mark = cutMark
			}
		}
	}
	return median(samples), mark
}

// lead says how many times better ours is than the best of the peers' figures.
func (m measure) lead(ours float64, peers []float64) string {
	switch peers = slices.DeleteFunc(peers, func(figure float64) bool { return figure == 0 }); {
	case ours == 0 || len(peers) == 0:
		return "-"
	case m.higher:
		return fmt.Sprintf("%.1f×", ours/slices.Max(peers))
	}
	return fmt.Sprintf("%.1f×", slices.Min(peers)/ours)
}

func threeDigits(figure float64) string {
	switch {
	case figure == 0:
		return "-"
	case figure >= 100:
		return strconv.FormatFloat(figure, 'f', 0, 64)
	}
	return strconv.FormatFloat(figure, 'g', 3, 64)
}
