package thread

import "time"

// The limits on files.
const (
	// MaxFileBytes bounds an image or a PDF. A text may have [MaxPromptBytes].
	MaxFileBytes = 20 << 20
	// MaxFiles and MaxFilesBytes bound those of one prompt.
	MaxFiles      = 20
	MaxFilesBytes = 24 << 20
)

// The media types of a [File] that is not an image.
const (
	MediaPDF  = "application/pdf"
	MediaText = "text/plain"
)

// FileID names an uploaded file.
type FileID string

// File is an image, a PDF or a text that has been uploaded.
type File struct {
	// ID is the same for each upload of this name and content by one owner.
	ID FileID `json:"id,omitempty"`
	// Name is what the model and a download call it. It has no directory.
	Name string `json:"name,omitempty"`
	// MediaType is image/png, image/jpeg, image/webp, application/pdf or text/plain once the file is stored.
	// Content that is sent with a media type must be of that type.
	MediaType string `json:"media_type,omitempty"`
	// Size is that of the stored content, in bytes. A prompt need not give it.
	Size int64 `json:"size,omitempty"`
}

// IsImage reports whether a stored file is an image.
func (f File) IsImage() bool { return f.MediaType != MediaPDF && f.MediaType != MediaText }

// Attachment is a file that goes with a prompt. It has one of ID, Data and URL.
type Attachment struct {
	File
	// Data is the content, which in JSON is base64.
	Data []byte `json:"data,omitempty"`
	// URL is the content as a data URL.
	URL string `json:"url,omitempty"`
}

// UploadOptions describe an upload.
type UploadOptions struct {
	Name      string  `query:"name" doc:"The file's name. A multipart form may give it instead."`
	MediaType string  `query:"media_type" doc:"What the content must be, in place of the Content-Type header."`
	Owner     OwnerID `query:"owner" doc:"For the operator: whose file it is."`
	Profile   string  `query:"profile" doc:"For the operator: the profile that bounds that owner's files."`
}

// WorkspacePath names a file or directory of a thread's workspace.
type WorkspacePath struct {
	Path string `query:"path" doc:"Relative to the workspace, which is the default."`
}

// Directory is one of a thread's workspace.
type Directory struct {
	// Entries are in order of name.
	Entries []DirectoryEntry `json:"entries"`
	// Truncated says that there are more than these.
	Truncated bool `json:"truncated,omitempty"`
}

// DirectoryEntry is a file or directory that can be fetched or listed.
type DirectoryEntry struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	// IsDir marks a directory.
	IsDir bool `json:"is_dir,omitempty"`
	// Size is a file's, in bytes.
	Size int64 `json:"size"`
	// ModifiedAt is when it last changed.
	ModifiedAt time.Time `json:"modified_at"`
}
