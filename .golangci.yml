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
    - forbidigo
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
          files: ["!${base-path}/kubernetes/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: "it cannot be imported without replace directives"}
        real-clients:
          files: ["!$test", "!**/plugintest/*.go"]
          deny:
            - {pkg: k8s.io/client-go/kubernetes/fake, desc: "fakes are for tests"}
            - {pkg: k8s.io/client-go/dynamic/fake, desc: "fakes are for tests"}
            - {pkg: github.com/vestibule/vestibule/plugin/internal/plugintest, desc: "it holds fakes"}
        # Imports go down only. From the top, the floors are: programs; whole servers; options; plugins; the gate and what
        # is built on it; the other parts; what clients and servers share; codecs. Each of the next rules keeps one floor from all below it.
        below-programs:
          files: ["!$test", "!${base-path}/{cmd,examples,kubernetes,test}/**"]
          deny:
            - {pkg: github.com/vestibule/vestibule/cmd, desc: "only programs import programs"}
            - {pkg: github.com/vestibule/vestibule/examples, desc: "only programs import programs"}
            - {pkg: github.com/vestibule/vestibule/test, desc: "only programs import programs"}
        below-servers:
          files: ["!$test", "!${base-path}/{cmd,examples,kubernetes,test,standalone,vestibuletest,internal/sample}/**"]
          deny:
            - {pkg: github.com/vestibule/vestibule/standalone, desc: "a whole server is above this package"}
            - {pkg: github.com/vestibule/vestibule/vestibuletest, desc: "a whole server is above this package"}
            - {pkg: github.com/vestibule/vestibule/internal/sample, desc: "a whole server is above this package"}
        below-options:
          files: ["!$test", "!${base-path}/{cmd,examples,kubernetes,test,standalone,vestibuletest,internal/sample,options}/**"]
          deny:
            - {pkg: github.com/vestibule/vestibule/options, desc: "options is above this package"}
        below-plugins:
          list-mode: lax
          files: ["!$test", "!${base-path}/{cmd,examples,kubernetes,test,standalone,vestibuletest,internal/sample,options,plugin,internal/catalog}/**"]
          allow:
            - github.com/vestibule/vestibule/plugin/workload # the shape of a workload, which is no plugin
          deny:
            - {pkg: github.com/vestibule/vestibule/plugin, desc: "plugins are above this package"}
            - {pkg: github.com/vestibule/vestibule/internal/catalog, desc: "plugins are above this package"}
        below-the-gate:
          files: ["!$test", "!${base-path}/{cmd,examples,kubernetes,test,standalone,vestibuletest,internal/sample,options,plugin,internal/catalog,internal/gate,internal/inspect,internal/server/fairness,internal/server/pendingnamespace,initialization/strategy}/**"]
          deny:
            - {pkg: github.com/vestibule/vestibule/internal/gate, desc: "the gate is above this package"}
            - {pkg: github.com/vestibule/vestibule/internal/inspect, desc: "the gate is above this package"}
            - {pkg: github.com/vestibule/vestibule/internal/server/fairness, desc: "the gate is above this package"}
            - {pkg: github.com/vestibule/vestibule/initialization/strategy, desc: "the gate is above this package"}
        shared-with-clients:
          list-mode: lax
          files: ["${base-path}/apis/**", "${base-path}/initialization/*.go", "!$test"]
          allow:
            - github.com/vestibule/vestibule/apis
            - github.com/vestibule/vestibule/internal/codec
          deny:
            - {pkg: github.com/vestibule/vestibule, desc: "clients link this package, so only codecs are below it"}
        codecs:
          list-mode: lax
          files: ["${base-path}/internal/{codec,outage,stack}/**", "!$test"]
          allow:
            - github.com/vestibule/vestibule/internal/codec
          deny:
            - {pkg: github.com/vestibule/vestibule, desc: "this is the lowest floor"}
        gate-parts:
          files: ["${base-path}/internal/gate/*/**", "!$test"]
          deny:
            - {pkg: github.com/vestibule/vestibule/internal/gate/admission, desc: "only package gate joins its parts"}
            - {pkg: github.com/vestibule/vestibule/internal/gate/hold, desc: "only package gate joins its parts"}
            - {pkg: github.com/vestibule/vestibule/internal/gate/reaper, desc: "only package gate joins its parts"}
            - {pkg: github.com/vestibule/vestibule/internal/gate/storage, desc: "only package gate joins its parts"}
        # The rules are pure. Of net/http and time, forbidigo leaves them only constants and types.
        gate-rules:
          list-mode: strict
          files: ["${base-path}/internal/gate/rules/**", "!$test"]
          allow:
            - bytes
            - cmp
            - encoding/json
            - errors
            - fmt
            - iter
            - maps
            - net/http$
            - reflect
            - slices
            - strconv
            - strings
            - time
            - unicode
            - k8s.io/api/
            - k8s.io/apimachinery/pkg/api/
            - k8s.io/apimachinery/pkg/apis/meta/v1
            - k8s.io/apimachinery/pkg/runtime/schema
            - k8s.io/apimachinery/pkg/types
            - k8s.io/apimachinery/pkg/util/resourceversion
            - k8s.io/apimachinery/pkg/util/sets
            - k8s.io/apimachinery/pkg/util/validation
            - k8s.io/apiserver/pkg/authentication/serviceaccount
            - k8s.io/apiserver/pkg/authentication/user
            - sigs.k8s.io/json
            - github.com/vestibule/vestibule/initialization$
            - github.com/vestibule/vestibule/internal/codec
            - github.com/vestibule/vestibule/internal/outage
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|After|AfterFunc|Sleep|Tick|NewTicker|NewTimer)$', msg: "a rule is given the time"}
        - {pattern: '^http\.([^S]|S[^t])', msg: "a rule uses only the status codes"}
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
    rules:
      - {linters: [forbidigo], path-except: ^internal/gate/rules/}
      - {linters: [forbidigo], path: _test\.go$}
      # With a cache that is partly warm, staticcheck misses some deprecations that it reports from a cold one.
      - {linters: [nolintlint], text: 'is unused for linter "staticcheck"'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/vestibule/vestibule]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
