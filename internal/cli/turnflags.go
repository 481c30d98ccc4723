package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-runtime/holdfast/internal/cli/command"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/thread"
)

// turnFlags is what the flags say that run, chat and acp share.
type turnFlags struct {
	// settings are for the thread. Their grants add to those that it has.
	settings thread.Patch
	// prompt has the check, the budget, the images, the files and the schema.
	prompt thread.Prompt
}

func addTurnFlags(c *command.Command) *turnFlags {
	f := new(turnFlags)
	c.Flags().SortFlags = false
	for _, s := range setting.All {
		if s.Flag != "" && s.Kind() == reflect.Bool {
			c.Flags().BoolFunc(s.Flag, s.Help, func(text string) error { return f.set(s, text) })
		} else if s.Flag != "" {
			c.Parsed(s.Flag, s.Help, func(text string) error { return f.set(s, text) })
			c.Complete(s.Flag, cobra.FixedCompletions(s.Choices, onlyTheseWords))
		}
	}
	c.Parsed("grant", "let the thread's commands have a secret variable or a path, by `NAME`; may be repeated", f.grant)
	c.Parsed("image", "send this `FILE` or http(s) URL with the prompt; may be repeated", f.attach)
	c.Parsed("file", "send this `FILE` with the prompt: an image, a PDF or a text; may be repeated", f.attachFile)
	c.Parsed("output-schema", "make the answer fit a JSON Schema, given as a `FILE` or as JSON", f.fit)
	c.Parsed("until", "complete a turn only when this `COMMAND` passes", func(text string) error {
		f.prompt.Until = &thread.Until{Command: text}
		return nil
	})
	addBudgetFlags(c, &f.prompt.Budget)
	return f
}

// promptFlags are those of the turn flags that go with one prompt.
var promptFlags = []string{"image", "file", "output-schema"}

// refuseFlags is for those that a command would otherwise drop.
func refuseFlags(c *command.Command, lead string, names ...string) {
	for _, name := range names {
		c.Flags().Lookup(name).Hidden = true
		c.Refuse(lead+" --"+name, func() bool { return c.Flags().Changed(name) })
	}
}

func addBudgetFlags(c *command.Command, budget *thread.Budget) {
	number := func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }
	count := func(text string) (int64, error) { return strconv.ParseInt(text, 0, 64) }
	seconds := func(text string) (float64, error) {
		duration, err := time.ParseDuration(text)
		return duration.Seconds(), err
	}
	addLimit(c, "max-cost", "spent this many `DOLLARS`", &budget.MaxCostUSD, number, "a number above zero")
	addLimit(c, "max-tokens", "used `N` tokens", &budget.MaxTokens, count, "a whole number above zero")
	addLimit(c, "max-calls", "made `N` model calls", &budget.MaxModelCalls, count, "a whole number above zero")
	addLimit(c, "max-time", "run for this `TIME`, such as 10m", &budget.MaxSeconds, seconds, "a time such as 10m")
	choices := []string{string(thread.OnLimitFail), string(thread.OnLimitAsk)}
	c.Parsed("on-limit", "what to `DO` at such a limit: fail, or ask whether to go on", func(text string) error {
		if budget.OnLimit = thread.OnLimit(text); !slices.Contains(choices, text) {
			return errors.New("--on-limit must be fail or ask")
		}
		return nil
	})
	c.Complete("on-limit", cobra.FixedCompletions(choices, onlyTheseWords))
}

func addLimit[N int64 | float64](c *command.Command, name, help string, limit **N, parse func(string) (N, error),
	want string) {
	c.Parsed(name, "stop a turn that has "+help, func(text string) error {
		if value, err := parse(text); err == nil && value > 0 && !math.IsInf(float64(value), 0) {
			*limit = &value
			return nil
		}
		return fmt.Errorf("--%s must be %s", name, want)
	})
}

func (f *turnFlags) set(s setting.Setting, text string) error {
	if text == "" {
		return nil
	}
	if err := s.Set(&f.settings, text); err != nil {
		return errors.New(strings.Replace(err.Error(), s.Name, "--"+s.Flag, 1))
	}
	return nil
}

func (f *turnFlags) grant(name string) error {
	if name == "" || strings.ContainsAny(name, "=,") {
		return errors.New("--grant takes one variable's name, without its value, or one path")
	}
	name = cmp.Or(fspath.FromHome(os.Getenv("HOME"), name), name) // A shell leaves it in --grant=~/file.
	need := thread.Needs{Env: []string{name}}
	if strings.ContainsAny(name, "/.") {
		need = thread.Needs{Paths: []string{command.Absolute(name)}}
	}
	f.settings.Granted = new(need.With(valueOf(f.settings.Granted)))
	return nil
}

func valueOf[T any](given *T) T { return *cmp.Or(given, new(T)) }

// update changes a thread that exists, if there is anything to change.
func (p program) update(ctx context.Context, th thread.Thread, settings thread.Patch) (thread.Thread, error) {
	if reflect.ValueOf(settings).IsZero() {
		return th, nil
	}
	if settings.Granted != nil {
		settings.Granted = new(th.Granted.With(*settings.Granted))
	}
	return p.API.UpdateThread(ctx, th.ID, settings)
}

func (f *turnFlags) fit(source string) (err error) {
	schema := []byte(source)
	if source == "" {
		return nil
	} else if !strings.HasPrefix(strings.TrimSpace(source), "{") {
		if schema, err = readBounded(source); err != nil {
			return fmt.Errorf("--output-schema: %w", err)
		}
	}
	if err := json.Unmarshal(bytes.TrimPrefix(schema, []byte("\ufeff")), &f.prompt.OutputSchema); err != nil {
		return fmt.Errorf("--output-schema: it is not JSON: %w", err)
	}
	return nil
}

func (f *turnFlags) attach(source string) error {
	image, err := readImage(source)
	if err != nil {
		return fmt.Errorf("--image: %w", err)
	}
	f.prompt.Images = append(f.prompt.Images, image)
	return nil
}

// attachFile leaves it to the daemon to say what kind of file it is.
func (f *turnFlags) attachFile(path string) error {
	data, err := readBounded(path)
	if err != nil {
		return fmt.Errorf("--file: %w", err)
	}
	f.prompt.Files = append(f.prompt.Files, thread.Attachment{File: thread.File{Name: filepath.Base(path)}, Data: data})
	return nil
}

// readImage returns a URL, which for a file holds its content.
func readImage(source string) (string, error) {
	if strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://") {
		return source, nil
	}
	data, err := readBounded(source)
	if err != nil {
		return "", err
	}
	kind := http.DetectContentType(data)
	if !strings.HasPrefix(kind, "image/") {
		return "", fmt.Errorf("%s is not a PNG, JPEG, GIF or WebP image", source)
	}
	return "data:" + kind + ";base64," + base64.StdEncoding.EncodeToString(data), nil
}

func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, thread.MaxBodyBytes+1))
	if len(data) > thread.MaxBodyBytes {
		return nil, fmt.Errorf("%s is larger than a request's limit of %d MiB", path, thread.MaxBodyBytes>>20)
	}
	return data, err
}
