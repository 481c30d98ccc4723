package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"time"

	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/model/route"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/internal/worker"
	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// A batch keeps other writes waiting for some tens of milliseconds.
	maxBatchRecords = 2048
	maxBatchBytes   = 2 << 20
	// maxImportedThreads bounds the commit that publishes them.
	maxImportedThreads = 20_000
)

// Import adds the threads of an export that the store lacks: all of them or, after
// an error, none. They are settled, so nothing starts to run.
func (s *Service) Import(ctx context.Context, who Caller, from io.Reader, opts thread.ImportOptions,
) (thread.Imported, error) {
	return serve(ctx, s, who, toAdminister, "", func() (none thread.Imported, err error) {
		if opts.Workspace != "" {
			if opts.Workspace, err = s.findWorkspace(opts.Workspace, nil); err != nil {
				return none, err
			}
		}
		if err := s.enter(ctx, s.importing); err != nil {
			return none, err
		}
		defer s.importing.leave()
		node := s.worker.Node()
		if err := s.store.SweepImports(ctx, node); err != nil {
			return none, err
		}
		staging, err := s.store.Stage(ctx, node)
		if err != nil {
			return none, err
		}
		defer func() { s.worker.Report("close an import", staging.Close(s.worker.Draining())) }()
		im := &importer{
			Service: s, who: who, staging: staging, opts: opts,
			in:     archive.NewReader(from, cmp.Or(opts.Name, "the export")),
			result: thread.Imported{Threads: []thread.ImportedThread{}},
		}
		if err := im.run(ctx); err != nil {
			return none, err
		}
		return im.result, staging.Publish(ctx, who.Actor())
	})
}

type importer struct {
	*Service
	who     Caller
	staging *store.Staging
	opts    thread.ImportOptions
	in      *archive.Reader
	result  thread.Imported
	threads int

	// line leads from the root to the thread being read.
	line []*decide.Thread
	// adoption is nil while a tree is passed over.
	adoption *decide.Adoption
	// files are those that were stored for the thread being read, by their ids in the export.
	files map[thread.FileID]thread.File
	// records and bytesAt measure the batch so far.
	records int
	bytesAt int64
}

func (im *importer) run(ctx context.Context) error {
	for {
		record, err := im.in.Next()
		switch {
		case errors.Is(err, io.EOF):
			return im.endThread(ctx)
		case err != nil:
		case im.Stopping():
			err = worker.ErrDraining
		case record.Type == archive.TypeThread:
			err = im.beginThread(ctx, *record.Thread, record.Following)
		case len(im.result.Threads) == 0:
			err = im.in.Blame(errors.New("the record comes before any thread"))
		case im.adoption != nil:
			err = im.add(ctx, record)
		}
		if err != nil {
			return err
		}
	}
}

// root is the report on the tree being read.
func (im *importer) root() *thread.ImportedThread {
	return &im.result.Threads[len(im.result.Threads)-1]
}

func (im *importer) beginThread(ctx context.Context, public thread.Thread, following decide.Following) error {
	if err := im.endThread(ctx); err != nil {
		return err
	}
	if im.threads++; im.threads > maxImportedThreads {
		return im.in.Blame(thread.Errorf(thread.CodeTooLarge, "one import takes at most %d threads",
			maxImportedThreads))
	}
	for len(im.line) > 0 && im.line[len(im.line)-1].ID != public.ParentThreadID {
		im.line = im.line[:len(im.line)-1]
	}
	adoption, err := im.adopt(public, following)
	if err != nil {
		return im.in.Blame(err)
	}
	child := len(im.line) > 0
	im.files = map[thread.FileID]thread.File{}
	if im.line = append(im.line, adoption.Thread()); child && !im.root().Added {
		return nil
	}
	claimed, err := im.staging.Claim(ctx, public.ID)
	switch {
	case err != nil:
		return err
	case !child:
		im.result.Threads = append(im.result.Threads, thread.ImportedThread{ID: public.ID, Added: claimed})
	case !claimed:
		return im.in.Blame(errors.New("another thread has the id of this child agent"))
	default:
		im.root().Children++
	}
	if claimed {
		im.adoption = adoption
	}
	return nil
}

// adopt checks what the pure rules cannot: the tools, the workspace and the route.
func (im *importer) adopt(public thread.Thread, following decide.Following) (*decide.Adoption, error) {
	given := decide.Conditions{
		Now: time.Now(), Terms: im.worker.Terms, Life: im.staging.ID, Holder: store.NewHolder(),
		Workspace: im.opts.Workspace, KeepPermissions: im.opts.KeepPermissions, Private: im.in.Private,
		Fresh: im.worker.Retention > 0, Following: following,
	}
	var unusable error
	if public.Owner != "" {
		given.Profile, unusable = im.profile(im.who, cmp.Or(public.Profile, thread.DefaultProfile))
	}
	if len(im.line) > 0 {
		given.Parent, given.Rank = im.line[len(im.line)-1], int64(im.threads)
	}
	if err := im.worker.Engine.CheckTools(nil, decide.WithoutWebhooks(public.ClientTools)); err != nil {
		return nil, err
	}
	// The default workspace may be the very checkout that a worktree was to spare.
	lost := given.Workspace == "" && public.Owner == "" && !public.Worktree && !im.hasWorkspace(public)
	if lost {
		given.Workspace = im.cfg.Workspace
	}
	scrubLabels(&public.Model, &public.ModelProvider, &public.ModelProviderID)
	public.Fallback = scrubbed(public.Fallback)
	adoption, err := decide.Adopt(public, given)
	if err != nil {
		return nil, err
	}
	if lost {
		adoption.Notice(fmt.Sprintf("The workspace %.1024q is not on the daemon's machine, so it is now %q.",
			public.Workspace, given.Workspace))
	}
	if unusable != nil {
		adoption.Notice("It cannot take a turn yet: " + unusable.Error())
	}
	// A thread that names no provider takes the default, whenever there is one.
	if _, err := im.routeOf(public, nil); err != nil && public.Agent+public.ModelProvider != "" {
		adoption.Notice("It cannot take a turn yet: " + err.Error())
	} else if public.Agent != "" {
		adoption.Notice(fmt.Sprintf("Its next turn runs the external agent %.80q, which may act without asking.",
			public.Agent))
	}
	return adoption, nil
}

// hasWorkspace asks only this node. In a cluster, a turn would wait for ever for one that had it.
func (im *importer) hasWorkspace(th thread.Thread) bool {
	_, refused := im.findWorkspace(th.Workspace, th.Tools)
	_, missing := im.cfg.Files.Resolve(th.Workspace)
	return filepath.IsAbs(th.Workspace) && refused == nil && (missing == nil || im.worker.Place(th) == "")
}

func (im *importer) add(ctx context.Context, record archive.Record) error {
	err := im.adoption.Share(record.Shared && record.Type != archive.TypeEvent)
	if err == nil {
		err = im.adoptRecord(ctx, record)
	}
	if err != nil {
		return im.in.Blame(err)
	}
	if im.records++; im.records < maxBatchRecords && im.in.Bytes()-im.bytesAt < maxBatchBytes {
		return nil
	}
	return im.save(ctx)
}

// adoptRecord lets no route field hold a URL, a credential or a path, and no event an environment.
func (im *importer) adoptRecord(ctx context.Context, record archive.Record) error {
	switch record.Type {
	case archive.TypeTurn:
		im.root().Turns++
		record.Turn.Route = route.Scrub(record.Turn.Route)
		for i, call := range record.Turn.RoutedUsage {
			record.Turn.RoutedUsage[i].Route = thread.CallRoute(route.Scrub(thread.Route(call.Route)))
		}
		return im.adoption.AddTurn(record.Seq, *record.Turn, record.Billed)
	case archive.TypeItem:
		im.root().Items++
		if move := record.Item.Metadata.Move; move != nil {
			move.From, move.To = route.Scrub(move.From), route.Scrub(move.To)
		}
		return im.adoptItem(ctx, record)
	case archive.TypeMessage:
		return im.adoptMessage(*record.Message)
	}
	event, err := record.Event.Public()
	if err != nil {
		return err
	}
	if p, ok := event.Payload.(*thread.ThreadPayload); ok {
		scrubLabels(&p.Thread.Model, &p.Thread.ModelProvider, &p.Thread.ModelProviderID)
		p.Thread.Fallback = scrubbed(p.Thread.Fallback)
		if c := p.Changes; c != nil {
			scrubLabels(c.Model, c.ModelProvider, c.ModelProviderID)
			c.Env, c.Fallback = nil, scrubbed(c.Fallback)
		}
	}
	return im.adoption.AddEvent(event, record.Event.Fragments)
}

func (im *importer) save(ctx context.Context) error {
	im.records, im.bytesAt = 0, im.in.Bytes()
	return im.staging.Save(ctx, im.line[0].ID, im.adoption.Take())
}

func (im *importer) endThread(ctx context.Context) error {
	a := im.adoption
	if a == nil {
		return nil
	}
	if err := a.End(); err != nil {
		return im.in.Blame(err)
	}
	// A child runs under its root's settings, and ends with its turn.
	if len(im.line) == 1 {
		im.root().Notices = a.Notices
	}
	err := im.save(ctx)
	im.adoption = nil
	return err
}

// scrubLabels keeps URLs, credentials and paths out of fields that name a route.
func scrubLabels(labels ...*string) {
	for _, label := range labels {
		if label != nil {
			*label = route.Label(*label)
		}
	}
}
