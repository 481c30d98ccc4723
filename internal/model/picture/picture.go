// Package picture checks the images that enter a thread, and makes each one
// that every model service takes.
package picture

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	_ "image/gif" // for its decoder
	"image/jpeg"
	"image/png"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"
	_ "golang.org/x/image/webp" // for its decoder

	"github.com/holdfast-runtime/holdfast/thread"
)

const (
	// MaxCount bounds the images of one prompt or result.
	MaxCount = 20
	// MaxSide is the most that Anthropic takes once a request has many images.
	MaxSide = 2000

	maxURLBytes   = 8 << 10
	maxInputBytes = thread.MaxFileBytes
	// maxPixels bounds what a small file can make the decoder allocate.
	maxPixels = 50_000_000
	// maxBytes keeps a few images inside a service's limit on a whole request.
	maxBytes    = 2 << 20
	jpegQuality = 85
)

// decoding admits one image at a time, since a decoded one may take 200 MB.
var decoding = make(chan struct{}, 1)

// FitAll applies [Fit] to a list, whose name is field.
func FitAll(ctx context.Context, field string, urls []string) ([]string, error) {
	if len(urls) > MaxCount {
		return nil, thread.Errorf(thread.CodeTooLarge, "%s has %d images; the limit is %d", field, len(urls), MaxCount)
	}
	urls = slices.Clone(urls)
	for i := range urls {
		var err error
		if urls[i], err = Fit(ctx, fmt.Sprintf("%s[%d]", field, i), urls[i]); err != nil {
			return nil, err
		}
	}
	return urls, nil
}

// Fit takes a base64 data URL, and returns one of a PNG, JPEG or WebP that is
// whole, rightly labelled and small enough. An http(s) URL comes back as it is:
// the model service fetches it, and holdfast never does. An error begins with name.
func Fit(ctx context.Context, name, address string) (string, error) {
	if strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://") {
		if parsed, err := url.Parse(address); err == nil && parsed.Host != "" && len(address) <= maxURLBytes {
			return address, nil
		}
	}
	header, encoded, _ := strings.Cut(address, ",")
	if !strings.HasPrefix(header, "data:") || !strings.HasSuffix(header, ";base64") {
		return "", thread.Errorf(thread.CodeInvalid, "%s must be an http(s) URL or a base64 data:image/ URL", name)
	}
	if size := base64.StdEncoding.DecodedLen(len(encoded)); size > maxInputBytes {
		return "", thread.Errorf(thread.CodeTooLarge, "%s is %d bytes; the limit is %d MiB: scale it down", name, size,
			maxInputBytes>>20)
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "=\r\n"))
	if err != nil {
		return "", thread.Errorf(thread.CodeInvalid, "%s is not valid base64: %v", name, err)
	}
	data, format, err := FitBytes(ctx, name, data)
	if err != nil {
		return "", err
	}
	return "data:image/" + format + ";base64," + base64.StdEncoding.EncodeToString(data), nil
}

// FitBytes is [Fit] for a file's content.
func FitBytes(ctx context.Context, name string, data []byte) (_ []byte, format string, err error) {
	data = withoutDamagedExtras(data)
	if err := checkHeader(name, data); err != nil {
		return nil, "", err
	}
	select {
	case decoding <- struct{}{}:
		defer func() { <-decoding }()
	case <-ctx.Done():
		return nil, "", ctx.Err()
	}
	if data, format, err = convert(data); err != nil {
		return nil, "", damaged(name, err)
	}
	return data, format, nil
}

// checkHeader refuses an image by the size that it claims, before any is allocated.
func checkHeader(name string, data []byte) error {
	header, format, err := image.DecodeConfig(bytes.NewReader(data))
	limit := int64(maxPixels)
	if header.ColorModel == color.RGBA64Model || header.ColorModel == color.NRGBA64Model {
		limit /= 2
	}
	switch {
	// The program that embeds holdfast may have registered more formats.
	case !slices.Contains([]string{"png", "jpeg", "gif", "webp"}, format):
		return thread.Errorf(thread.CodeInvalid, "%s is not a PNG, JPEG, GIF or WebP image: convert it to one", name)
	case err != nil:
		return damaged(name, err)
	case header.Width < 1 || header.Height < 1:
		return thread.Errorf(thread.CodeInvalid, "%s has no pixels", name)
	case int64(header.Width)*int64(header.Height) > limit:
		return thread.Errorf(thread.CodeTooLarge, "%s is %d by %d pixels; the limit is %d million: scale it down",
			name, header.Width, header.Height, limit/1_000_000)
	}
	return nil
}

func damaged(name string, err error) error {
	return thread.Errorf(thread.CodeInvalid,
		"%s is damaged or cut short (%v): save it again as a PNG or JPEG", name, err)
}

// convert decodes an image, and leaves its bytes alone if they will do. A GIF
// never does, because services refuse one that moves.
func convert(data []byte) ([]byte, string, error) {
	source, format, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, "", err
	}
	side, turn := max(source.Bounds().Dx(), source.Bounds().Dy()), orientation(data)
	if side <= MaxSide && len(data) <= maxBytes && format != "gif" && turn == upright {
		return data, format, nil
	}
	var out bytes.Buffer
	fitted := scale(source, min(side, MaxSide), turn)
	// Text stays sharp in a PNG, so screenshots get that if it is small enough.
	if format != "jpeg" {
		if err := png.Encode(&out, fitted); err != nil || out.Len() <= maxBytes {
			return out.Bytes(), "png", err
		}
	}
	for {
		out.Reset()
		if err := jpeg.Encode(&out, fitted, &jpeg.Options{Quality: jpegQuality}); err != nil || out.Len() <= maxBytes {
			return out.Bytes(), "jpeg", err
		}
		fitted = scale(fitted, max(fitted.Rect.Dx(), fitted.Rect.Dy())*3/4, upright)
	}
}

// scale draws an image upright and on white, with its longer side as given. It
// transforms instead of scaling, which would need a buffer larger than the source.
func scale(source image.Image, side int, turn f64.Aff3) *image.RGBA {
	from := source.Bounds()
	longer := max(from.Dx(), from.Dy())
	width, height := max(from.Dx()*side/longer, 1), max(from.Dy()*side/longer, 1)
	if turn[0] == 0 {
		width, height = height, width
	}
	// turn maps the unit square onto itself.
	var m f64.Aff3
	for row, size := range []float64{float64(width), float64(height)} {
		x, y := size*turn[3*row]/float64(from.Dx()), size*turn[3*row+1]/float64(from.Dy())
		m[3*row], m[3*row+1], m[3*row+2] = x, y, size*turn[3*row+2]-x*float64(from.Min.X)-y*float64(from.Min.Y)
	}
	fitted := image.NewRGBA(image.Rect(0, 0, width, height))
	draw.Draw(fitted, fitted.Rect, image.White, image.Point{}, draw.Src)
	draw.BiLinear.Transform(fitted, m, source, from, draw.Over, nil)
	return fitted
}

var upright = f64.Aff3{1, 0, 0, 0, 1, 0}

// turns undo each Exif orientation, from 1 to 8.
var turns = [...]f64.Aff3{
	{1, 0, 0, 0, 1, 0}, {-1, 0, 1, 0, 1, 0}, {-1, 0, 1, 0, -1, 1}, {1, 0, 0, 0, -1, 1},
	{0, 1, 0, 1, 0, 0}, {0, -1, 1, 1, 0, 0}, {0, -1, 1, -1, 0, 1}, {0, 1, 0, -1, 0, 1},
}

// orientation reads how a camera was held. Phones store a photo on its side, with
// a tag that encoding would lose.
func orientation(data []byte) f64.Aff3 {
	const startOfScan = 0xda
	rest, isJPEG := bytes.CutPrefix(data, []byte("\xff\xd8"))
	for isJPEG && len(rest) >= 4 && rest[0] == 0xff && rest[1] != startOfScan {
		end := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if end < 4 || end > len(rest) {
			break
		}
		if tiff, ok := bytes.CutPrefix(rest[4:end], []byte("Exif\x00\x00")); ok {
			return orientationTag(tiff)
		}
		rest = rest[end:]
	}
	return upright
}

func orientationTag(tiff []byte) f64.Aff3 {
	const headerBytes, entryBytes, tag = 8, 12, 0x0112
	if len(tiff) < headerBytes {
		return upright
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(uint64(order.Uint32(tiff[4:])), uint64(len(tiff)-2)):]
	entries := directory[2:]
	for range min(int(order.Uint16(directory)), len(entries)/entryBytes) {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == tag && value >= 1 && value <= len(turns) {
			return turns[value-1]
		}
		entries = entries[entryBytes:]
	}
	return upright
}

const pngSignature = "\x89PNG\r\n\x1a\n"

// withoutDamagedExtras drops a PNG's optional chunks whose checksum is wrong, as
// viewers do. Go's decoder would refuse the whole image for one.
func withoutDamagedExtras(data []byte) []byte {
	// A chunk is its length, its name, its content and a checksum of those two.
	const frame, optional = 12, 0x20
	rest, isPNG := bytes.CutPrefix(data, []byte(pngSignature))
	if !isPNG {
		return data
	}
	kept := append(make([]byte, 0, len(data)), pngSignature...)
	for len(rest) >= frame && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-frame) {
		end := frame + int(binary.BigEndian.Uint32(rest))
		if rest[4]&optional == 0 || crc32.ChecksumIEEE(rest[4:end-4]) == binary.BigEndian.Uint32(rest[end-4:]) {
			kept = append(kept, rest[:end]...)
		}
		rest = rest[end:]
	}
	return append(kept, rest...)
}
