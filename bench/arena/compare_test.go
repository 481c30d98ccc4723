//go:build linux

package main

import (
	"strings"
	"testing"
)

func TestComparisonIsAgainstTheBestPeerAndLeavesOutFailedRuns(t *testing.T) {
	var table strings.Builder
	compare(strings.NewReader(`
		{"scenario":"throughput","product":"holdfast","turns_per_s":900}
		{"scenario":"throughput","product":"codex","turns_per_s":30}
		{"scenario":"throughput","product":"opencode2","turns_per_s":50}
		{"scenario":"sequential","product":"holdfast","turn_ms_p50":2}
		{"scenario":"sequential","product":"codex","turn_ms_p50":40}
		{"scenario":"sequential","product":"opencode1","turn_ms_p50":1,"error":"cut"}
		{"scenario":"coding","product":"holdfast","turn_s":2,"model_mb_per_turn":10}
		{"scenario":"coding","product":"codex","turn_s":80,"cut":true}
		{"scenario":"coding","product":"opencode1","turn_s":90,"model_mb_per_turn":30}`), &table)
	for _, row := range []string{"| 900 | 30 | - | 50 | 18.0× |",
		"| 2 | 40 | - | - | 20.0× |", "| 2 | 80† | 90 | - | 40.0× |", "| 10 | - | 30 | - | 3.0× |", "† Stopped"} {
		if !strings.Contains(table.String(), row) {
			t.Errorf("%s is not in\n%s", row, &table)
		}
	}
}
