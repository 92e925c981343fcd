site_name: rankedrange
site_description: Learning by minimising the sum of ranked range
use_directory_urls: false # so that the built pages also open from disk
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 3
extra_css: [style.css]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions:
  - tables
  - pymdownx.arithmatex: { generic: true }
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
hooks: [.ci/formulas.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false } # several parameters may share one entry
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            show_signature_annotations: false
            merge_init_into_class: true
            inherited_members: true
            members_order: source
            members: false # each page lists those that users may call
nav:
  - index.md
  - tutorial.md
  - Fitting your data:
      - robust.md
      - regression.md
      - tagging.md
      - estimators.md
      - weights.md
      - dask.md
      - pytorch.md
  - Doing research:
      - solving.md
      - spectra.md
      - theory.md
      - global.md
      - studies.md
      - extending.md
  - How it works:
      - method.md
      - backends.md
  - Figures:
      - accuracy.md
      - regression-accuracy.md
      - performance.md
      - reproduction.md
  - Reference:
      - reference/estimators.md
      - reference/solving.md
      - reference/theory.md
      - reference/extras.md
      - storage.md
  - development.md
