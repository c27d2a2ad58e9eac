version: "2"

linters:
  default: standard
  enable:
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Unchecked Close, Flush, Remove and Print calls.
    presets:
      - std-error-handling
    rules:
      # avo's programs read as assembly because they import it with a dot.
      - linters: [revive]
        text: dot-imports
        source: mmcloughlin/avo

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
