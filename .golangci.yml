version: "2"

run:
  build-tags: [crashpoints]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - funlen
    - gocognit
    - gocritic
    - intrange
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    depguard:
      rules:
        # Public records depend on nothing.
        thread:
          list-mode: strict
          files: ["**/thread/*.go", "!$test"]
          allow: [$gostd]
        # The rules do no I/O.
        decide:
          list-mode: strict
          files: ["**/internal/decide/*.go", "!$test"]
          allow:
            - bytes
            - cmp
            - crypto/sha256
            - encoding/hex
            - encoding/json
            - errors
            - fmt
            - hash/fnv
            - maps
            - path$
            - reflect
            - slices
            - strings
            - time
            - unicode
            - github.com/holdfast-runtime/holdfast/thread
            - github.com/holdfast-runtime/holdfast/internal/decide/policy
            - github.com/holdfast-runtime/holdfast/internal/decide/setting
            - github.com/holdfast-runtime/holdfast/internal/base/cron
            - github.com/holdfast-runtime/holdfast/internal/base/lists
            - github.com/holdfast-runtime/holdfast/internal/base/rawjson
            - github.com/holdfast-runtime/holdfast/internal/base/text
            - github.com/holdfast-runtime/holdfast/internal/decide/transcript
        # Each other directory may import the public records, base, and those listed for it, which
        # are below it in docs/architecture.md. Only app and cli, which put the rest together, are free.
        base:
          list-mode: lax
          files: ["**/internal/base/**", "!$test"]
          deny: &upward [{ pkg: github.com/holdfast-runtime/holdfast/internal, desc: imports point one way }]
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
        console:
          list-mode: lax
          files: ["**/internal/console/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/console
        config:
          list-mode: lax
          files: ["**/internal/config/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/decide
        model:
          list-mode: lax
          files: ["**/internal/model/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/model
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
        workspace:
          list-mode: lax
          files: ["**/internal/workspace/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/workspace
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
        setup:
          list-mode: lax
          files: ["**/internal/setup/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/setup
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/workspace
        tool:
          list-mode: lax
          files: ["**/internal/tool/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/tool
            - github.com/holdfast-runtime/holdfast/internal/setup
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/model
            - github.com/holdfast-runtime/holdfast/internal/workspace
        # Tools and agents reach files and processes only through a Workspace.
        one-workspace:
          list-mode: lax
          files: ["**/internal/tool/**", "**/internal/agent/**", "**/internal/setup/**", "!$test"]
          allow:
            - github.com/holdfast-runtime/holdfast/internal/workspace/environ
          deny:
            - { pkg: os, desc: use the Workspace }
            - { pkg: io/ioutil, desc: use the Workspace }
            - { pkg: syscall, desc: use the Workspace }
            - { pkg: github.com/holdfast-runtime/holdfast/internal/workspace/, desc: use the Workspace }
        # Each command waits for these packages' imports to be initialised.
        supervisor:
          list-mode: strict
          files:
            - "**/internal/workspace/supervisor/**"
            - "**/internal/workspace/confine/**"
            - "**/internal/workspace/fspath/**"
            - "!$test"
          allow:
            - $gostd
            - golang.org/x/sys/unix
            - github.com/holdfast-runtime/holdfast/internal/workspace/confine
            - github.com/holdfast-runtime/holdfast/internal/workspace/fspath
        archive:
          list-mode: lax
          files: ["**/internal/archive/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/archive
            - github.com/holdfast-runtime/holdfast/internal/decide
        store:
          list-mode: lax
          files: ["**/internal/store/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/store
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/archive
            - github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint
        agent:
          list-mode: lax
          files: ["**/internal/agent/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/agent
            - github.com/holdfast-runtime/holdfast/internal/setup
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/model
            - github.com/holdfast-runtime/holdfast/internal/workspace
            - github.com/holdfast-runtime/holdfast/internal/tool
            - github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint
        notify:
          list-mode: lax
          files: ["**/internal/notify/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/notify
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/store
        worker:
          list-mode: lax
          files: ["**/internal/worker/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/worker
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/model
            - github.com/holdfast-runtime/holdfast/internal/workspace
            - github.com/holdfast-runtime/holdfast/internal/store
            - github.com/holdfast-runtime/holdfast/internal/agent$
            - github.com/holdfast-runtime/holdfast/internal/notify/feed
            - github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint
        service:
          list-mode: lax
          files: ["**/internal/service/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/service
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/config
            - github.com/holdfast-runtime/holdfast/internal/model
            - github.com/holdfast-runtime/holdfast/internal/workspace
            - github.com/holdfast-runtime/holdfast/internal/archive
            - github.com/holdfast-runtime/holdfast/internal/store
            - github.com/holdfast-runtime/holdfast/internal/worker
            - github.com/holdfast-runtime/holdfast/internal/notify
            - github.com/holdfast-runtime/holdfast/internal/testkit/crashpoint
        api:
          list-mode: lax
          files: ["**/internal/api/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/api
            - github.com/holdfast-runtime/holdfast/internal/decide
            - github.com/holdfast-runtime/holdfast/internal/archive
            - github.com/holdfast-runtime/holdfast/internal/service
            - github.com/holdfast-runtime/holdfast/internal/notify/telemetry
            - github.com/holdfast-runtime/holdfast/internal/console
        tui:
          list-mode: lax
          files: ["**/internal/tui/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/tui
            - github.com/holdfast-runtime/holdfast/internal/decide/policy
            - github.com/holdfast-runtime/holdfast/internal/decide/setting
        editor:
          list-mode: lax
          files: ["**/internal/editor/**", "!$test"]
          deny: *upward
          allow:
            - github.com/holdfast-runtime/holdfast/internal/base
            - github.com/holdfast-runtime/holdfast/internal/editor
            - github.com/holdfast-runtime/holdfast/internal/decide/policy
            - github.com/holdfast-runtime/holdfast/internal/decide/setting
            - github.com/holdfast-runtime/holdfast/internal/tool
            - github.com/holdfast-runtime/holdfast/internal/tui
            - github.com/holdfast-runtime/holdfast/internal/workspace$
    lll:
      line-length: 120
      tab-width: 4
    funlen:
      lines: 60
      statements: 45
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: file-length-limit
          arguments: [{ max: 500 }]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: unused-parameter
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # A table of cases is long without being complex.
      - path: _test\.go
        linters: [funlen]

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
