// Package media tells images from other content.
package media

import (
	"net/http"
	"slices"
)

// Image returns the media type that some content begins as, and whether it is an image that every model takes.
func Image(content []byte) (mediaType string, ok bool) {
	mediaType = http.DetectContentType(content)
	return mediaType, slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType)
}
