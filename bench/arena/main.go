//go:build linux

// Arena measures servers that host coding-agent threads, against a mock model. run.sh calls it:
//
//	arena SCENARIO PRODUCT   prints one JSON line of results
//	arena compare            turns such lines into a table
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/holdfast-runtime/holdfast/internal/testkit/must"
	"github.com/holdfast-runtime/holdfast/internal/testkit/npm"
)

const timeLimit = 5 * time.Minute

var scenarios = map[string]func(*Run){
	"start":          coldStart,
	"sequential":     sequential,
	"throughput":     throughput,
	"stream1":        func(r *Run) { streaming(r, 1) },
	"stream100":      func(r *Run) { streaming(r, 100) },
	"long":           longThread,
	"coding":         func(r *Run) { coding(r, 1) },
	"fleet":          func(r *Run) { coding(r, size("ARENA_FLEET", 32)) },
	"crash-stream":   crashStream,
	"crash-approval": crashApproval,
	"reconnect":      reconnect,
	"syncs":          syncs,
	"disk":           rawDisk,
}

func main() {
	log.SetFlags(0)
	err := must.Catch(func() {
		args, peers := os.Args[1:], os.Getenv("ARENA_PEERS")
		if slices.Equal(args, []string{"compare"}) {
			compare(os.Stdin, os.Stdout)
			return
		}
		must.Hold(len(args) == 2 && scenarios[args[0]] != nil && drivers[args[1]] != nil && peers != "",
			"set ARENA_PEERS, and name one of %v and one of %v",
			slices.Sorted(maps.Keys(scenarios)), slices.Sorted(maps.Keys(drivers)))
		must.OK(npm.RequireLoopback())
		must.OK(unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)) // So that a product's orphans count too.
		fmt.Println(toJSON(runOne(must.Get(filepath.Abs(peers)), args[0], args[1])))
	})
	if err != nil {
		log.Fatal("arena: ", err)
	}
}

// runOne keeps the data and the last log of a run that fails.
func runOne(peers, scenario, product string) obj {
	must.OK(os.MkdirAll(filepath.Join(peers, "runs"), 0o755))
	ctx, cancel := context.WithTimeout(context.Background(), timeLimit)
	defer cancel()
	dir := must.Get(os.MkdirTemp(filepath.Join(peers, "runs"), product+"-"+scenario+"-"))
	r := &Run{
		Host:    &Host{ctx: ctx, peers: peers, dir: dir, workspace: filepath.Join(dir, "work"), mock: newMock()},
		product: product, out: obj{"scenario": scenario, "product": product},
	}
	for _, name := range []string{"home", "work", "tmp"} {
		must.OK(os.Mkdir(r.path(name), 0o755))
	}
	err := must.Catch(func() { scenarios[scenario](r) })
	if r.server != nil {
		r.end(syscall.SIGKILL)
		r.write("server.log", r.server.Log.String())
	}
	if err != nil {
		r.out["error"] = strings.ReplaceAll(err.Error(), peers, "$ARENA_PEERS")
	} else {
		os.RemoveAll(dir)
	}
	return r.out
}
