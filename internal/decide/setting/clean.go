package setting

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/base/hosts"
	"github.com/holdfast-runtime/holdfast/internal/decide/policy"
	"github.com/holdfast-runtime/holdfast/thread"
)

// The limits of a thread's settings.
const (
	MaxRules      = 1024
	MaxLabelBytes = 4 << 10
	// MaxCommandSeconds is the longest timeout of a command.
	MaxCommandSeconds = 6 * 60 * 60

	maxMetadataBytes = 64 << 10
)

// Clean checks a patch and gives each setting its one spelling. It folds yolo and
// auto_approve into the posture, and an explicit posture wins over both.
func Clean(p thread.Patch) (thread.Patch, error) {
	for _, s := range All {
		if err := s.check(&p); err != nil {
			return p, err
		}
	}
	if p.Mode != nil && *p.Mode == thread.ModeYolo {
		p.Mode, p.AutoApprove = new(thread.ModeAgent), cmp.Or(p.AutoApprove, new(true))
	}
	if p.Posture == nil && p.AutoApprove != nil {
		if p.Posture = new(thread.Ask); *p.AutoApprove {
			p.Posture = new(thread.FullAccess)
		}
	}
	// An environment holds secrets, so it is stored apart.
	p.AutoApprove, p.Env = nil, nil
	return p, nil
}

func (s *Setting) check(p *thread.Patch) error {
	switch given := s.of(p); {
	case given.IsNil():
	case s.clean != nil:
		return s.clean(p)
	case s.maxBytes > 0:
		return CheckSize(s.Name, given.Elem().Len(), s.maxBytes)
	case s.Choices != nil && !given.Elem().IsZero() && !slices.Contains(s.Choices, given.Elem().String()):
		return invalid("%s %.80q is not one of %s", s.Name, given.Elem().String(), strings.Join(s.Choices, ", "))
	}
	return nil
}

func cleanMode(p *thread.Patch) error {
	mode, err := thread.ParseMode(string(*p.Mode))
	p.Mode = &mode
	return err
}

func cleanPosture(p *thread.Patch) error {
	posture, err := thread.ParsePosture(string(*p.Posture))
	p.Posture = &posture
	return err
}

func checkWorkspace(p *thread.Patch) error {
	if *p.Workspace == "" {
		return invalid("workspace must not be empty")
	}
	return nil
}

func checkUntil(p *thread.Patch) error {
	switch until := *p.Until; {
	case until == thread.Until{}:
	case strings.TrimSpace(until.Command) == "" || strings.ContainsRune(until.Command, 0):
		return invalid(`until.command must be a shell command, such as "go test ./..."`)
	case !(until.TimeoutSeconds >= 0 && until.TimeoutSeconds <= MaxCommandSeconds):
		return invalid("until.timeout_seconds must be between 0 and %d", MaxCommandSeconds)
	}
	return CheckSize("until.command", len(p.Until.Command), MaxLabelBytes)
}

func checkFallback(p *thread.Patch) error {
	if len(p.Fallback) > thread.MaxFallbacks {
		return invalid("fallback has %d entries; the limit is %d", len(p.Fallback), thread.MaxFallbacks)
	}
	for i, entry := range p.Fallback {
		names := entry.ModelProvider + entry.ModelProviderID + entry.Model
		if strings.TrimSpace(names) == "" {
			return invalid("fallback[%d] is empty: give it a model_provider, a model or both", i)
		}
		if err := CheckSize(fmt.Sprintf("fallback[%d]", i), len(names), MaxLabelBytes); err != nil {
			return err
		}
	}
	return nil
}

// addFallback cuts at the first slash, since a model's name may have more.
func addFallback(p *thread.Patch, text string) {
	provider, model, _ := strings.Cut(text, "/")
	if p.Fallback = append(p.Fallback, thread.Fallback{ModelProvider: provider, Model: model}); text == "none" {
		p.Fallback = []thread.Fallback{}
	}
}

func checkRules(p *thread.Patch) error {
	if len(p.Rules) > MaxRules {
		return invalid("rules has %d entries; the limit is %d", len(p.Rules), MaxRules)
	}
	for i, rule := range p.Rules {
		if err := policy.CheckRule(rule); err != nil {
			return invalid("rules[%d]: %v", i, err)
		}
	}
	return nil
}

func cleanGranted(p *thread.Patch) error {
	p.Granted = new(p.Granted.With(thread.Needs{}))
	all := slices.Concat(p.Granted.Env, p.Granted.Paths, p.Granted.Hosts)
	if len(all) > MaxRules {
		return invalid("granted has %d entries; the limit is %d", len(all), MaxRules)
	}
	for _, entry := range all {
		if strings.TrimSpace(entry) == "" || len(entry) > MaxLabelBytes {
			return invalid("each entry of granted must have 1 to %d bytes", MaxLabelBytes)
		}
	}
	if _, err := hosts.Clean(p.Granted.Hosts); err != nil {
		return invalid("granted.hosts: %v", err)
	}
	for _, path := range p.Granted.Paths {
		if !strings.HasPrefix(path, "/") {
			return invalid("granted.paths: %.80q is not an absolute path", path)
		}
	}
	return nil
}

func cleanMetadata(p *thread.Patch) (err error) {
	p.Metadata, err = Object("metadata", p.Metadata, maxMetadataBytes)
	return err
}

// Object checks a field that holds a JSON object, and compacts it. It returns nil for an absent one.
func Object(field string, raw json.RawMessage, limit int) (json.RawMessage, error) {
	if len(raw) == 0 || string(raw) == "null" {
		return nil, nil
	}
	if err := CheckSize(field, len(raw), limit); err != nil {
		return nil, err
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, raw); err != nil || compact.Bytes()[0] != '{' {
		return nil, invalid("%s must be a JSON object", field)
	}
	return compact.Bytes(), nil
}

// CheckSize refuses a field that is over its limit in bytes.
func CheckSize(field string, size, limit int) error {
	if size <= limit {
		return nil
	}
	unit, shift := "KiB", 10
	if limit >= 1<<20 {
		unit, shift = "MiB", 20
	}
	return thread.Errorf(thread.CodeTooLarge, "%s is %d bytes; the limit is %d %s", field, size, limit>>shift, unit)
}

func invalid(format string, args ...any) error {
	return thread.Errorf(thread.CodeInvalid, format, args...)
}
