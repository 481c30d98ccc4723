package sandbox

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/holdfast-runtime/holdfast/internal/base/text"
	"github.com/holdfast-runtime/holdfast/internal/workspace/fspath"
	"github.com/holdfast-runtime/holdfast/internal/workspace/git"
)

const (
	// inheritedSettings are what tools look for in every directory above a project.
	inheritedSettings = `.editorconfig .tool-versions .nvmrc .node-version .python-version .ruby-version .go-version
		mise.toml .mise.toml go.mod go.work go.work.sum Cargo.toml rust-toolchain rust-toolchain.toml .cargo/config
		.cargo/config.toml rustfmt.toml .rustfmt.toml package.json tsconfig.json .npmrc .yarnrc .yarnrc.yml .prettierrc
		pyproject.toml pytest.ini setup.cfg tox.ini uv.toml ruff.toml`
	homeSettings = `.asdfrc .condarc .mambarc .gemrc .bunfig.toml .bundle/config .pip/pip.conf .m2/settings.xml
		.m2/toolchains.xml .gitignore .gitignore_global`
	configSettings = `git/ignore git/attributes uv/uv.toml uv/.python-version mise/config.toml pypoetry/config.toml
		pnpm/rc ruff/ruff.toml`
	// installedSettings may lie in a toolchain.
	installedSettings = `.npmrc etc/npmrc .condarc pip.conf`

	// standInDir is in TMPDIR. Until that is known, standInMark takes its place in a copy's text.
	standInDir  = ".settings"
	standInMark = "\x00"
)

// These find what [text.SecretValues] does not: the logins of addresses and of
// Maven, and the settings that only some tools have.
var (
	login = text.Lazy(`(https?://)[^/\s]*@|(?s:<(?:servers|password|passphrase)>.*?</(?:servers|passphrase)>)|` +
		`<password>[^<]*</password>`)
	secretLine = text.Lazy(
		`(?i)(token|secret|password|passphrase|_auth|authident|extraheader)["']?\s*[=: ]|/t/[\w-]{16,}`)
	npmLogin = text.Lazy(`(?m)^[^#;\n]*_(authToken|auth|password)[ \t]*=[ \t]*"?[^$"\s]`)
	// An npmrc is mostly there for its logins, so it keeps only what is known to be none.
	npmSetting = text.Lazy(`(?m)^[ \t]*([\w@.:-]*(registry|proxy|mirror)|prefix|cache|cafile|fund|audit|offline|` +
		`before|progress|loglevel|color|(strict|save|ignore|legacy|engine|update|prefer|store|fetch|package|script|` +
		`init|node|auto|min|minimum|shamefully|public)[\w.-]*)[ \t]*=.*\n?`)
)

// innocent holds the digests of settings that have no credential, since the same are searched before each command.
var innocent, _ = lru.New[[sha256.Size]byte, bool](1000)

// withoutCredentials returns the text of a settings file, less what looks like a login.
func withoutCredentials(settings string) string {
	sum := sha256.Sum256([]byte(settings))
	if _, known := innocent.Get(sum); known {
		return settings
	}
	var kept strings.Builder
	for line := range strings.Lines(login().ReplaceAllString(settings, "$1")) {
		name, value, _ := strings.Cut(line, "=")
		entry := strings.TrimSpace(name) + "=" + strings.TrimSpace(value)
		if !secretLine().MatchString(line) && len(text.SecretValues(entry, "line="+line)) == 0 {
			kept.WriteString(line)
		}
	}
	if kept.String() == settings {
		innocent.Add(sum, true)
	}
	return kept.String()
}

// standIn is a copy of settings without their credentials, which commands get in their place.
type standIn struct {
	// original is the file that it covers, and variable what points its tool at it. Either may be empty.
	original, variable string
	text               string
	// overlay says that the original holds no secret.
	overlay bool
	// mode is what it allows besides reading.
	mode os.FileMode
	// withheld names the variables whose true values it lacks.
	withheld []string
}

func (s standIn) name() string { return fmt.Sprintf("%.8x-%o", sha256.Sum256([]byte(s.text)), s.mode) }

// openSettings lets commands read the settings that their tools cannot do without.
func (p *Plan) openSettings() {
	for _, root := range fspath.Outermost(p.Open) {
		p.settingsIn(root, installedSettings)
	}
	home, config := p.env.get("HOME"), p.env.dir("XDG_CONFIG_HOME", ".config")
	p.setting(cmp.Or(p.env.get("npm_config_userconfig"), p.env.dir("NPM_CONFIG_USERCONFIG", ".npmrc")),
		"npm_config_userconfig")
	p.setting(cmp.Or(p.env.get("PIP_CONFIG_FILE"), under(config, "pip/pip.conf")), "PIP_CONFIG_FILE")
	p.setting(p.env.goSettings(), "GOENV")
	p.settingsIn(p.env.dir("CARGO_HOME", ".cargo"), "config config.toml")
	p.settingsIn(p.env.dir("GRADLE_USER_HOME", ".gradle"), "gradle.properties init.gradle")
	p.settingsIn(home, homeSettings+" "+inheritedSettings)
	p.settingsIn(config, configSettings)
	for dir := filepath.Dir(p.top); p.Closed.Has(dir); dir = filepath.Dir(dir) {
		p.settingsIn(dir, inheritedSettings)
		p.open(filepath.Join(dir, "node_modules"))
	}
	p.openGitSettings()
}

func (p *Plan) settingsIn(dir, names string) {
	for _, path := range p.present(dir, names) {
		p.setting(path, "")
	}
}

// setting opens a file of settings, or arranges for a copy if it holds a credential.
func (p *Plan) setting(path, variable string) {
	if path, content, ok := p.openSetting(path); ok {
		content = strings.TrimPrefix(content, "\uFEFF")
		clean := withoutCredentials(content)
		if strings.HasSuffix(path, "npmrc") {
			clean = strings.Join(npmSetting().FindAllString(clean, -1), "")
		}
		if clean != content {
			p.replace(standIn{original: path, variable: variable, text: clean})
		}
	}
}

// openSetting opens a file, and returns it if it is yet to be searched for credentials.
func (p *Plan) openSetting(path string) (resolved, content string, ok bool) {
	if !filepath.IsAbs(path) || !fspath.Exists(path) || p.request.Forbidden(path) {
		return "", "", false
	}
	if content, ok = fspath.ReadFile(fspath.Real(path), fspath.MaxTextBytes); ok {
		resolved = p.open(path)
	}
	return resolved, content, resolved != "" && !p.request.Granted.Has(resolved)
}

func (p *Plan) replace(s standIn) {
	if s.original == "" || p.hide(s.original) || s.variable != "" {
		p.standIns = append(p.standIns, s)
	}
}

// gitConfigs returns the user's own config files, in the order in which git reads them.
func (e environment) gitConfigs() []*git.Config {
	home := e.get("HOME")
	if path := e.get("GIT_CONFIG_GLOBAL"); path != "" {
		return []*git.Config{git.ReadConfig(path, home)}
	}
	return []*git.Config{
		git.ReadConfig(under(e.dir("XDG_CONFIG_HOME", ".config"), "git/config"), home),
		git.ReadConfig(under(home, ".gitconfig"), home),
	}
}

// openGitSettings needs more care than the rest, since git stops at a file that it cannot read.
func (p *Plan) openGitSettings() {
	var all []git.Entry
	replaced := false
	for _, config := range p.gitConfigs {
		seen := p.gitSetting(config)
		all, replaced = append(all, git.Entry{Key: "include.path", Value: seen}), replaced || seen != config.Path
	}
	if replaced {
		p.replace(standIn{variable: "GIT_CONFIG_GLOBAL", text: git.FormatConfig(all)})
	}
}

// gitSetting opens a config file and the files that it names. It returns the path at
// which commands find it.
func (p *Plan) gitSetting(config *git.Config) string {
	resolved, content, unsure := p.openSetting(config.Path)
	if content == "" {
		return config.Path
	}
	var kept []git.Entry
	replaced := withoutCredentials(content) != content
	for _, entry := range config.Entries {
		switch line := entry.Key + "=" + entry.Value; {
		case entry.Included != nil:
			entry.Value = p.gitSetting(entry.Included)
			replaced = replaced || entry.Value != entry.Included.Path
		case slices.Contains([]string{"core.excludesfile", "core.attributesfile", "commit.template"}, entry.Key):
			p.setting(p.env.expand(entry.Value), "")
		case entry.Key == "core.hookspath", entry.Key == "init.templatedir":
			p.open(p.env.expand(entry.Value))
		case entry.Key != "user.signingkey" && withoutCredentials(line) != line:
			replaced = true
			continue
		}
		kept = append(kept, entry)
	}
	if !unsure || !replaced {
		return config.Path
	}
	copied := standIn{original: resolved, text: git.FormatConfig(kept)}
	p.hide(resolved)
	p.standIns = append(p.standIns, copied)
	return standInMark + "/" + copied.name()
}

// stripLogins keeps the tokens in a repository's config from commands, since `git remote -v` prints them.
func (p *Plan) stripLogins(repository string) {
	_, common := git.Dirs(repository)
	if common == "" {
		return
	}
	path := filepath.Join(common, "config")
	kept, stripped := withoutLogins(cmp.Or(p.overlays[path], fspath.ReadText(path)))
	switch {
	case !stripped || p.request.Granted.Has(path):
	case p.System.KeepsReadOnly() && p.overlay(path):
		p.overlays[path], p.logins = git.FormatConfig(kept), append(p.logins, path)
	case p.request.look:
		p.expose(fmt.Sprintf("it could read the login in %.200q", path))
	}
}

func holdsGitLogin(path string) bool {
	if filepath.Base(path) != "config" || !strings.Contains(path, "/.git/") {
		return false
	}
	_, stripped := withoutLogins(fspath.ReadText(path))
	return stripped
}

func withoutLogins(gitConfig string) (kept []git.Entry, stripped bool) {
	entries, _ := git.ParseConfig(gitConfig)
	for _, entry := range entries {
		if len(text.SecretValues("="+entry.Key, "="+entry.Value)) > 0 {
			entry.Key = login().ReplaceAllString(entry.Key, "$1")
			entry.Value = login().ReplaceAllString(entry.Value, "$1")
		}
		if !strings.HasSuffix(entry.Key, ".extraheader") {
			kept = append(kept, entry)
		}
	}
	return kept, !slices.Equal(kept, entries)
}

// Stripped returns the files in whose place commands find one with no secrets.
func (p *Plan) Stripped() (paths []string) {
	for _, s := range p.standIns {
		if s.original != "" && !s.overlay {
			paths = append(paths, s.original)
		}
	}
	return fspath.Outermost(append(paths, p.logins...))
}

// writeStandIns returns the variables that point tools at the copies.
func (p *Plan) writeStandIns(temp string) (variables []string, err error) {
	if len(p.standIns) == 0 {
		return nil, nil
	}
	root, err := os.OpenRoot(temp)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	_ = root.Mkdir(standInDir, 0o700) // If it is missing, the writes say so.
	dir := filepath.Join(temp, standInDir)
	p.Covers = make(map[string]string)
	for _, s := range p.standIns {
		content := strings.ReplaceAll(s.text, standInMark, git.Escape(dir))
		err := createFile(root, filepath.Join(standInDir, s.name()), content, 0o400|s.mode)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("copy settings without their credentials: %w", err)
		}
		path := filepath.Join(dir, s.name())
		if s.original != "" && p.Covers[s.original] == "" {
			p.Covers[s.original] = path
		}
		if s.variable != "" {
			variables = append(variables, s.variable+"="+path)
		}
		if upper := strings.ToUpper(s.variable); upper != s.variable && p.env.get(upper) != "" {
			variables = append(variables, upper+"="+path)
		}
	}
	return variables, nil
}
