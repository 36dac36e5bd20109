site_name: chaosjax
theme:
  font: false
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            members_order: alphabetical
            show_root_toc_entry: false
            show_source: false
            docstring_options:
              # One entry may describe several arguments.
              warn_unknown_params: false
              warn_missing_types: false
nav:
  - index.md
  - Dynamics: [systems.md, integration.md, analysis.md, toolbox.md, diagnosis.md]
  - Learning: [models.md, own-models.md, training.md, files.md, measured-data.md, labelling.md]
  - Running: [command-line.md, devices.md, saved-models.md, limits.md]
  - Results: [examples.md, study.md, benchmarks.md]
  - Reference:
      - reference/calls.md
      - reference/systems.md
      - reference/models.md
      - reference/plots.md
  - architecture.md
