version: "2"

run:
  build-tags: [e2e]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        unforked:
          deny:
            - {pkg: k8s.io/kubernetes, desc: "it cannot be imported without replace directives"}
        real-clients:
          files: ["!$test", "!**/plugintest/*.go"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: "fakes are for tests"}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: "fakes are for tests"}
            - {pkg: github.com/vestibule/vestibule/plugin/internal/plugintest, desc: "it holds fakes"}
    misspell:
      ignore-rules: [creater] # upstream's rest.Creater
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    generated: strict
    # Errors of Close, Flush and the print functions may be dropped.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/vestibule/vestibule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
