package desk

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/base/flock"
	"github.com/holdfast-runtime/holdfast/internal/base/saved"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	historyFile = "chat-history.jsonl"
	// The history has so many messages and bytes, of all directories together, and none that is longer than so.
	maxHistory      = 1000
	maxHistoryBytes = 1 << 20
	maxSentBytes    = 16 << 10
	lockWait        = 2 * time.Second
)

// sent is a line of the history.
type sent struct {
	Dir    string    `json:"dir"`
	Thread thread.ID `json:"thread"`
	Text   string    `json:"text"`
}

// History implements [chat.Desk].
func (d Desk) History() (texts []string) {
	all, _ := d.read() // The first message that cannot be saved says why.
	for _, s := range all {
		if s.Dir == d.Here {
			texts = append(texts, s.Text)
		}
	}
	return texts
}

// Remember implements [chat.Desk]. As in a shell, what starts with a space is left out. So is a secret.
func (d Desk) Remember(ctx context.Context, id thread.ID, typed string) error {
	if len(typed) > maxSentBytes || strings.HasPrefix(typed, " ") || d.redact(typed) != typed {
		return nil
	}
	return d.rewrite(ctx, func(all []sent) []sent {
		all = slices.DeleteFunc(all, func(s sent) bool { return s.Dir == d.Here && s.Text == typed })
		return append(all, sent{d.Here, id, typed})
	})
}

// Forget takes what was sent to a thread out of the history.
func (d Desk) Forget(ctx context.Context, id thread.ID) error {
	of := func(s sent) bool { return s.Thread == id }
	if all, _ := d.read(); !slices.ContainsFunc(all, of) {
		return nil
	}
	return d.rewrite(ctx, func(all []sent) []sent { return slices.DeleteFunc(all, of) })
}

// read needs no lock, since the file is only ever replaced whole. It passes over lines that are damaged.
func (d Desk) read() (all []sent, err error) {
	if d.Data == "" {
		return nil, nil
	}
	file, err := d.Data.Open(historyFile, os.O_RDONLY)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, 2*maxHistoryBytes))
	for line := range strings.Lines(saved.Text(data)) {
		var s sent
		if json.Unmarshal([]byte(line), &s) == nil && s.Text != "" {
			all = append(all, s)
		}
	}
	return all, err
}

// rewrite holds a lock from reading to replacing, so that two chats lose none of each other's messages.
func (d Desk) rewrite(ctx context.Context, change func([]sent) []sent) error {
	if d.Data == "" {
		return errors.New("there is no data directory")
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock, err := flock.Lock(ctx, d.Data.Path(historyFile+".lock"))
	if err != nil {
		return err
	}
	defer lock.Close()
	all, err := d.read()
	if err != nil {
		return err
	}
	file, err := d.Data.Open(historyFile+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	_, err = file.Write(newest(change(all)))
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), d.Data.Path(historyFile))
}

// newest encodes as many as the bounds allow.
func newest(all []sent) []byte {
	var lines [][]byte
	size := 0
	for _, s := range slices.Backward(all) {
		line, _ := json.Marshal(s) // Strings always encode.
		if size += len(line) + 1; size > maxHistoryBytes || len(lines) == maxHistory {
			break
		}
		lines = append(lines, append(line, '\n'))
	}
	slices.Reverse(lines)
	return slices.Concat(lines...)
}
