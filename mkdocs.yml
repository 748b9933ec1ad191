site_name: probestore
site_dir: .site/html
strict: true
use_directory_urls: false  # So that the site opens from a folder too.
theme:
  name: readthedocs
  highlightjs: false  # It would come from the network.
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: hooks.py
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.site/source]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Home: README.md
  - Start:
      - installing.md
      - questions.md
      - tutorial.md
      - glossary.md
      - colab.md
      - troubleshooting.md
  - Use:
      - own-data.md
      - kinds-of-task.md
      - notebooks.md
      - commands.md
      - studies.md
      - report.md
      - comparisons.md
      - grammar.md
      - conditional-and-erasure.md
      - likelihood.md
      - llms.md
      - training.md
      - queries.md
      - predicting.md
      - keeping-work.md
      - sharing.md
      - large-models.md
      - clusters.md
      - own-analysis.md
  - Look up:
      - api.md
      - formats.md
      - methods.md
      - reproduction.md
      - performance.md
      - store-format.md
      - data-credits.md
      - core/resources/sample/README.md
      - CHANGELOG.md
  - Develop:
      - CONTRIBUTING.md
      - architecture.md
