package policy

import (
	"path"
	"slices"
	"strings"
)

// isSecret reports whether a file is on the default deny list. Single names
// count only in relative, so that a workspace is not barred by where it lies.
func isSecret(relative, absolute string) bool {
	relative = strings.ToLower(relative)
	for name, rest := "", relative; rest != ""; {
		name, rest, _ = strings.Cut(rest, "/")
		next, _, _ := strings.Cut(rest, "/")
		if isSecretName(name) && (!strings.HasPrefix(name, ".env") || !inVirtualEnv[next]) {
			return true
		}
	}
	return isKeyFile(path.Base(relative)) || inSecretPlace(absolute)
}

// inSecretPlace is asked about every file of a search, so it looks only at the names that begin with a dot.
func inSecretPlace(absolute string) bool {
	for i := 1; i < len(absolute); i++ {
		next := strings.IndexByte(absolute[i:], '.')
		if next < 0 {
			break
		} else if i += next; absolute[i-1] != '/' {
			continue
		}
		name, _, _ := strings.Cut(absolute[i:], "/")
		name = strings.ToLower(name)
		for _, place := range secretPlaces {
			if strings.HasPrefix(place[1:], name) {
				rest := strings.ToLower(absolute[i-1:])
				if rest == place || strings.HasSuffix(place, "/") && strings.HasPrefix(rest, place) {
					return true
				}
			}
		}
	}
	return false
}

// inVirtualEnv are the entries of a Python environment, which is often called .env.
var inVirtualEnv = set("bin lib lib64 include share pyvenv.cfg")

// secretPlaces end the paths of credential files, or with a slash, directories. Each begins with a dot file.
var secretPlaces = []string{
	"/.aws/credentials", "/.aws/sso/", "/.cargo/credentials.toml", "/.config/gcloud/",
	"/.config/gh/hosts.yml", "/.docker/config.json", "/.kube/config",
}

func isSecretName(name string) bool {
	switch name {
	case ".env", ".envrc", ".ssh", ".gnupg", ".netrc", "_netrc", ".pgpass", ".pypirc", ".git-credentials",
		".vault-token", ".dev.vars":
		return true
	}
	// Most other names that end so are plain settings, such as go.env.
	if stem, ok := strings.CutSuffix(name, ".env"); ok {
		return containsAny(stem, "secret", "credential", "prod", "local") &&
			!containsAny(stem, "example", "sample", "template")
	}
	if !strings.HasPrefix(name, ".env.") && !strings.HasPrefix(name, ".env-") && !strings.HasPrefix(name, ".env_") {
		return false
	}
	return !containsAny(name, "example", "sample", "template") && path.Ext(name) != ".dist"
}

func isKeyFile(name string) bool {
	switch path.Ext(name) {
	case ".key", ".p12", ".pfx", ".ppk":
		return true
	case ".pem":
		// Certificates share the extension, and TLS clients need to read them.
		public := name == "ca.pem" || containsAny(name, "cert", "chain", "bundle", "roots", "pub")
		return !public || containsAny(name, "key", "priv") && !strings.Contains(name, "pub")
	case "":
		return slices.ContainsFunc(sshKeys, func(key string) bool { return strings.HasPrefix(name, key) })
	}
	return false
}

var sshKeys = []string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}

// namesSecret reports whether a glob spells out a secret's name, as ".env*" and
// "testdata/*.pem" do and "testdata/**" does not.
func namesSecret(glob string) bool {
	name := strings.ReplaceAll(glob, "*", "")
	return isSecret(name, "/"+name)
}

// exposesProcess reports whether a path shows the inside of a process. The file
// tools run in the daemon, where even /proc/self holds its keys.
func exposesProcess(tool, file string) bool {
	rest, ok := strings.CutPrefix(file, "/proc/")
	if !ok {
		return false
	}
	if tool == shellTool {
		name := path.Base(rest)
		return !strings.HasPrefix(rest, "self/") && (name == "environ" || name == "mem")
	}
	entry, _, _ := strings.Cut(rest, "/")
	return isNumber(entry) || entry == "self" || entry == "thread-self" || entry == "kcore"
}

// ConfiguresGit reports whether a file is among git's config or hooks. Nearly all
// of .git counts, since its other files can point git at those elsewhere.
func ConfiguresGit(relative string) bool {
	name := "/" + strings.ToLower(relative) + "/"
	if strings.HasSuffix(name, "/.git/info/exclude/") || strings.HasSuffix(name, "/.git/commit_editmsg/") {
		return false
	}
	// The last two are in a bare repository.
	return containsAny(name,
		"/.git/", "/.githooks/", "/.husky/", "/.gitconfig/", "/.config/git/", ".git/config/", ".git/hooks/")
}

// runsLater reports whether git, an editor or a shell may run what a file holds
// without anyone asking for it.
func runsLater(relative string) bool {
	return ConfiguresGit(relative) || containsAny("/"+strings.ToLower(relative)+"/",
		"/.envrc/", "/.profile/", "/.bashrc/", "/.bash_profile/", "/.zshrc/", "/.zshenv/", "/.zprofile/",
		"/.vscode/tasks.json/")
}

func containsAny(text string, pieces ...string) bool {
	return slices.ContainsFunc(pieces, func(piece string) bool { return strings.Contains(text, piece) })
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
