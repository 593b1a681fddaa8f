site_name: interp
strict: true
exclude_docs: tools/
extra_css: [site.css]
hooks: [docs/tools/hooks.py]
theme:
  name: readthedocs
  highlightjs: false # It would be fetched from another site.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            { show_root_heading: true, show_root_full_path: false, show_source: false, show_bases: false, heading_level: 3 }
nav:
  - Start: [index.md, tutorial.md, concepts.md]
  - Guides:
      [data.md, twins.md, public-data.md, models.md, evaluate.md, probe.md, steer.md, trace.md, guard.md, teach.md,
       time.md, audit.md, view.md, scale.md]
  - Extend: [extend.md, architecture.md]
  - Reference: [api.md, commands.md, formats.md, outputs.md, upgrading.md]
  - Evidence: [statistics.md, results.md, validation.md, performance.md, checked.md, papers.md]
