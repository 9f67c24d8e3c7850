site_name: tokcheck
site_description: A linter and preprocessing stage for fine-tuning data
site_dir: build/site
strict: true
theme:
  name: mkdocs
  # It would load a script from another host.
  highlightjs: false
markdown_extensions:
  - toc:
      permalink: "#"
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Guide: guide.md
  - How to:
      - how-to/view.md
      - how-to/fix.md
      - how-to/prepare.md
      - how-to/mix.md
      - how-to/tasks.md
      - how-to/trainers.md
      - how-to/services.md
      - how-to/serving.md
      - how-to/cost.md
      - how-to/gate.md
      - how-to/vocabulary.md
  - Reference:
      - reference/input.md
      - reference/tokens.md
      - reference/rules.md
      - reference/settings.md
      - reference/reports.md
      - reference/python.md
      - reference/performance.md
      - reference/guarantees.md
      - architecture.md
