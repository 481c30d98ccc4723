package sandbox

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// cache is a place outside the workspace that commands may write.
type cache struct {
	// path is resolved once, so that a command cannot redirect it with a symlink.
	path string
	// wanted says to make the directory if it is missing, which a confined
	// command could not.
	wanted bool
}

func (c cache) create() {
	if c.wanted && !exists(c.path) && resolve(c.path) == c.path {
		_ = os.MkdirAll(c.path, 0o755) // Without it, the tool reports what it lacks.
	}
}

// findCaches returns the configured caches and those of common tools. It leaves
// out the directories beside them that hold programs or settings.
func findCaches(env environment, configured []string) []cache {
	home := env.get("HOME")
	var caches []cache
	add := func(wanted bool, paths ...string) {
		for _, path := range paths {
			if filepath.IsAbs(path) {
				caches = append(caches, cache{path: resolve(path), wanted: wanted})
			}
		}
	}
	for _, path := range configured {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = under(home, rest)
		}
		add(true, path)
	}

	shared := cmp.Or(env.get("XDG_CACHE_HOME"), under(home, ".cache"))
	native := shared
	if runtime.GOOS == "darwin" {
		native = under(home, "Library/Caches")
	}
	goPath, _, _ := strings.Cut(cmp.Or(env.get("GOPATH"), under(home, "go")), ":")
	cargo := cmp.Or(env.get("CARGO_HOME"), under(home, ".cargo"))
	gradle := cmp.Or(env.get("GRADLE_USER_HOME"), under(home, ".gradle"))
	at := func(variable, dir, name string) string { return cmp.Or(env.get(variable), under(dir, name)) }

	add(env.has("go"), at("GOCACHE", native, "go-build"), at("GOMODCACHE", goPath, "pkg/mod"), under(goPath, "pkg/sumdb"))
	add(env.has("golangci-lint"), at("GOLANGCI_LINT_CACHE", native, "golangci-lint"))
	add(env.has("staticcheck"), at("STATICCHECK_CACHE", native, "staticcheck"))
	add(env.has("npm"), cmp.Or(env.get("NPM_CONFIG_CACHE"), at("npm_config_cache", home, ".npm")))
	add(env.has("yarn"), at("YARN_CACHE_FOLDER", native, "yarn"), under(home, ".yarn/berry"))
	add(env.has("pnpm"), under(native, "pnpm"))
	add(env.has("bun"), under(home, ".bun/install/cache"))
	add(env.has("deno"), at("DENO_DIR", native, "deno"))
	add(env.has("pip") || env.has("pip3"), at("PIP_CACHE_DIR", native, "pip"))
	add(env.has("uv"), at("UV_CACHE_DIR", shared, "uv"))
	add(env.has("cargo"), under(cargo, "registry"), under(cargo, "git"))
	add(env.has("mvn"), under(home, ".m2/repository"))
	add(env.has("ccache"), at("CCACHE_DIR", native, "ccache"))
	// These are files, or belong to tools that need not be on the PATH.
	add(false, under(cargo, ".package-cache"), under(cargo, ".package-cache-mutate"), under(cargo, ".global-cache"),
		under(gradle, "caches"), under(gradle, "wrapper"), under(gradle, "daemon"), under(gradle, "native"), under(gradle, ".tmp"),
		under(home, ".local/share/pnpm/store"), under(home, "Library/pnpm/store"),
		under(native, "node-gyp"), under(shared, "node/corepack"), under(native, "pypoetry"), under(shared, "pre-commit"))
	return caches
}

// under returns "" if the directory is unknown.
func under(dir, name string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, name)
}

// has reports whether a program is on the PATH.
func (e environment) has(program string) bool {
	return slices.ContainsFunc(filepath.SplitList(e.get("PATH")), func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, program))
		return filepath.IsAbs(dir) && err == nil
	})
}
