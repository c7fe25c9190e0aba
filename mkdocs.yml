site_name: cpi-engine
site_description: Which features a model needs, when features are correlated
strict: true
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}  # the shared keywords are added at import
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Start: [index.md, results.md]
  - Tasks: [audit.md, one-prediction.md, leaks.md, proxies.md, choose-features.md, compare.md, periods.md]
  - Your data: [dependent-rows.md, space.md, wide-tables.md, outcomes.md]
  - Your tools: [from-r.md, from-sklearn.md, other-tools.md, adapters.md]
  - Methods: [explain.md, method.md, validity.md]
  - Reference:
      [api.md, reference.md, command.md, backends.md, data.md, performance.md, changelog.md, examples/README.md,
       contributing.md]
