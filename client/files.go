package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/holdfast-runtime/holdfast/thread"
)

// Upload stores an image, a PDF or a text, which a prompt of the next 24 hours can name in [thread.Prompt.Files].
func (c *Client) Upload(ctx context.Context, content []byte, opts thread.UploadOptions) (file thread.File, err error) {
	_, err = c.call(ctx, request{method: http.MethodPost, path: "/v1/uploads" + encode(opts), body: content}, &file)
	return file, err
}

// DeleteUpload gives up an upload that no prompt has used.
func (c *Client) DeleteUpload(ctx context.Context, file thread.FileID) error {
	return c.remove(ctx, "/v1/uploads/"+url.PathEscape(string(file)))
}

// ReadUpload writes a file of one of a thread's prompts. After an error, what was written is incomplete.
func (c *Client) ReadUpload(ctx context.Context, id thread.ID, file thread.FileID, to io.Writer) error {
	return c.download(ctx, threadPath(id)+"/uploads/"+url.PathEscape(string(file)), to)
}

// ListFiles lists a directory of a thread's workspace. The empty path is the workspace itself.
func (c *Client) ListFiles(ctx context.Context, id thread.ID, path string) (thread.Directory, error) {
	return get[thread.Directory](ctx, c, threadPath(id)+"/files"+encode(thread.WorkspacePath{Path: path}))
}

// ReadFile writes a file of a thread's workspace. After an error, what was written is incomplete.
func (c *Client) ReadFile(ctx context.Context, id thread.ID, path string, to io.Writer) error {
	return c.download(ctx, threadPath(id)+"/files/content"+encode(thread.WorkspacePath{Path: path}), to)
}
