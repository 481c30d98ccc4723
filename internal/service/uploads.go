package service

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/archive"
	"github.com/holdfast-runtime/holdfast/internal/base/lists"
	"github.com/holdfast-runtime/holdfast/internal/decide"
	"github.com/holdfast-runtime/holdfast/internal/decide/setting"
	"github.com/holdfast-runtime/holdfast/internal/decide/transcript"
	"github.com/holdfast-runtime/holdfast/internal/model/picture"
	"github.com/holdfast-runtime/holdfast/internal/model/upload"
	"github.com/holdfast-runtime/holdfast/internal/store"
	"github.com/holdfast-runtime/holdfast/thread"
)

// Upload stores a file for a later prompt. It calls read for the file only if the caller may upload.
func (s *Service) Upload(ctx context.Context, who Caller, opts thread.UploadOptions,
	read func() (thread.Attachment, error),
) (thread.File, error) {
	return serve(ctx, s, who, toCreate, "", func() (none thread.File, _ error) {
		if who.bounded() && (opts.Owner != "" || opts.Profile != "") {
			return none, forbidden("an owner's token uploads for itself: leave owner and profile out")
		}
		by, err := s.uploader(who, cmp.Or(who.Owner, opts.Owner), cmp.Or(who.Profile, opts.Profile))
		if err != nil {
			return none, err
		}
		given, err := read()
		if err != nil {
			return none, err
		}
		file, content, err := upload.Check(ctx, "the upload", given)
		if err != nil {
			return none, err
		}
		checked := by.Holding(file, content)
		return checked.File, s.store.AddUpload(ctx, checked)
	})
}

// UploadTooLarge is the error of a read for [Service.Upload] that stopped at its bound.
func UploadTooLarge(name string) error { return upload.TooLarge(upload.Label(name, "the upload")) }

// uploader returns an upload that has no file yet.
func (s *Service) uploader(who Caller, owner thread.OwnerID, profileName string) (by decide.Upload, _ error) {
	if by.Owner, by.Within = owner, who.Thread; owner == "" {
		return by, nil
	}
	profile, err := s.profile(who, cmp.Or(profileName, thread.DefaultProfile))
	by.Quota = profile.FileBytes
	return by, cmp.Or(setting.CheckName("owner", string(owner)), err)
}

// held returns an upload that is the caller's. Any other is one that does not exist.
func (s *Service) held(ctx context.Context, who Caller, id thread.FileID) (decide.Upload, error) {
	if err := decide.CheckID("file id", id); err != nil {
		return decide.Upload{}, err
	}
	found, err := store.Read(ctx, s.store, func(tx store.Tx) decide.Upload { return tx.Upload(id) })
	if err == nil && !who.seesAll() && (found.Owner != who.Owner || who.Thread != "" && found.Within != who.Thread) {
		return decide.Upload{}, store.NoUpload(id)
	}
	return found, err
}

// DeleteUpload gives up an upload that is waiting for a prompt. One that a thread has stays until that goes.
func (s *Service) DeleteUpload(ctx context.Context, who Caller, id thread.FileID) error {
	return s.perform(ctx, who, toCreate, "", func() error {
		if _, err := s.held(ctx, who, id); err != nil {
			return err
		}
		return s.store.DiscardUpload(ctx, id)
	})
}

// OpenUpload returns a file of one of a thread's prompts.
func (s *Service) OpenUpload(ctx context.Context, who Caller, id thread.ID, file thread.FileID) (File, error) {
	return serve(ctx, s, who, toRead, id, func() (File, error) {
		found, err := store.Read(ctx, s.store, func(tx store.Tx) thread.File { return tx.UploadIn(id, file) })
		content := io.NopCloser(s.store.ReadUpload(ctx, found))
		return File{ReadCloser: content, Size: found.Size, SaveAs: found.Name, MediaType: found.MediaType}, err
	})
}

// takeFiles checks a prompt's images and files, and takes out all that are to be stored.
func (s *Service) takeFiles(ctx context.Context, who Caller, id thread.ID, prompt thread.Prompt,
) (_ thread.Prompt, files []decide.Upload, err error) {
	if prompt.Images, err = picture.FitAll(ctx, "images", prompt.Images); err != nil {
		return prompt, nil, err
	}
	if count := len(prompt.Images) + len(prompt.Files); count == 0 {
		return prompt, nil, nil
	} else if count > thread.MaxFiles {
		return prompt, nil, thread.Errorf(thread.CodeTooLarge, "the prompt has %d files and images; the limit is %d",
			count, thread.MaxFiles)
	}
	th, err := s.store.Thread(ctx, id)
	if err != nil {
		return prompt, nil, err
	}
	by, err := s.uploader(who, th.Owner, th.ProfileName(who.Profile))
	if err != nil {
		return prompt, nil, err
	}
	prompt.Images, files = takeImages(by, prompt.Images)
	for i, given := range prompt.Files {
		file, err := s.takeFile(ctx, who, by, fmt.Sprintf("files[%d]", i), given)
		if err != nil {
			return prompt, nil, err
		}
		files = append(files, file)
	}
	prompt.Files = nil
	return prompt, files, nil
}

// takeImages makes files of the fitted images after the last link. A model gets files after links, and
// must get the images in their order.
func takeImages(by decide.Upload, images []string) (rest []string, files []decide.Upload) {
	for n := len(images); n > 0; n-- {
		mediaType, data, err := upload.ParseURL("", images[n-1])
		if err != nil {
			return images[:n], files
		}
		name := fmt.Sprintf("image-%d.%s", n, strings.TrimPrefix(mediaType, "image/"))
		file := thread.File{Name: name, MediaType: mediaType, Size: int64(len(data))}
		files = slices.Insert(files, 0, by.Holding(file, data))
	}
	return nil, files
}

func (s *Service) takeFile(ctx context.Context, who Caller, by decide.Upload, place string, given thread.Attachment,
) (decide.Upload, error) {
	switch sources := min(len(given.ID), 1) + min(len(given.URL), 1) + min(len(given.Data), 1); {
	case sources > 1:
		return by, invalid("%s must have only one of id, data and url", upload.Label(given.Name, place))
	case given.ID == "":
		file, content, err := upload.Check(ctx, place, given)
		return by.Holding(file, content), err
	}
	found, err := s.held(ctx, who, given.ID)
	if err == nil && found.Owner != "" && found.Owner != by.Owner {
		// It would outlive the erasure of its owner.
		err = invalid("%s is another owner's than the thread's", upload.Label(found.Name, place))
	}
	return found, err
}

// filesAgain returns those of the prompt that a branch drops. Whoever may fork its thread may use them.
func filesAgain(branch store.Branch) []decide.Upload {
	return lists.Map(branch.Prompt.Metadata.Files, func(f thread.File) decide.Upload { return decide.Upload{File: f} })
}

// adoptItem checks the content that comes with an item, as an upload's. Its id is made anew, so
// that no export can name, or stand in for, a file that it does not hold.
func (im *importer) adoptItem(ctx context.Context, record archive.Record) error {
	var uploads []decide.Upload
	files := record.Item.Metadata.Files
	if len(files) > thread.MaxFiles {
		return invalid("the item has %d files; the limit is %d", len(files), thread.MaxFiles)
	}
	for _, file := range files {
		adopted := decide.Upload{File: im.files[file.ID], Owner: im.line[0].Owner}
		if content, comes := record.Contents[file.ID]; comes {
			checked, content, err := upload.Check(ctx, "a file", thread.Attachment{File: file, Data: content})
			if err != nil {
				return err
			}
			adopted = adopted.Holding(checked, content)
			im.files[file.ID] = adopted.File
		}
		uploads = append(uploads, adopted)
	}
	if err := im.renameFiles(files); err != nil {
		return err
	}
	if err := im.adoption.AddItem(record.Seq, *record.Item); err != nil {
		return err
	}
	im.adoption.UseFiles(uploads)
	return nil
}

func (im *importer) adoptMessage(message transcript.Message) error {
	for _, block := range message.Blocks {
		if err := im.renameFiles(block.Files); err != nil {
			return err
		}
	}
	return im.adoption.AddMessage(message)
}

// renameFiles replaces an export's files with those that were stored for them.
func (im *importer) renameFiles(files []thread.File) error {
	for i, file := range files {
		if files[i] = im.files[file.ID]; files[i].ID == "" {
			return invalid("the export lacks the content of %s", upload.Label(file.Name, "a file"))
		}
	}
	return nil
}
