package files

import (
	"context"
	"fmt"
	"strings"

	"github.com/holdfast-runtime/holdfast/internal/model/picture"
	"github.com/holdfast-runtime/holdfast/internal/tool"
	"github.com/holdfast-runtime/holdfast/internal/workspace"
)

// readImage shows a file that is not text if it is an image, whatever its name. The loop fits it to the model.
func (c *call) readImage(ctx context.Context, notText error) (tool.Result, error) {
	t := c.Target
	if t.Size > workspace.MaxFileBytes {
		return tool.Result{}, fmt.Errorf("%w. If it is an image, scale it down to %d MiB", notText,
			workspace.MaxFileBytes>>20)
	}
	content, err := c.files.Bytes(ctx, c.at.Scope, t)
	if err != nil {
		return tool.Result{}, err
	}
	image, ok := picture.Of([]byte(content))
	if !ok {
		return tool.Result{}, notText
	}
	said := fmt.Sprintf("%s is a %s image of %d by %d pixels.", t.Name, strings.ToUpper(image.Format), image.Width,
		image.Height)
	if max(image.Width, image.Height) > picture.MaxSide {
		said += " It is shown smaller."
	}
	return tool.Result{Output: said, Images: []string{image.URL}}, nil
}
