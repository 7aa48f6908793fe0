version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gochecknoglobals
    - gochecknoinits
    - gocognit
    - gocritic
    - intrange
    - lll
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    depguard:
      rules:
        everywhere:
          deny:
            - pkg: k8s.io/kubernetes
              desc: it cannot be imported without replace directives
        engine:
          files: ["**/algorithm/**", "**/internal/engine/**", "**/internal/rules/**", "!$test"]
          deny:
            - pkg: k8s.io/client-go
              desc: the engine makes no API calls
            - pkg: net/http
              desc: the engine makes no API calls
    errcheck:
      exclude-functions:
        - (*os.File).Close # no file here is closed to finish a write
    gocognit:
      min-complexity: 20
    lll:
      line-length: 140
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [github.com/berth-scheduler/berth/internal/testing/fixture]}]
    staticcheck:
      dot-import-whitelist: [github.com/berth-scheduler/berth/internal/testing/fixture]
  exclusions:
    rules:
      - path: _test\.go
        linters: [gochecknoglobals] # test flags and sentinel values

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/berth-scheduler/berth]
