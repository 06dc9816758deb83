site_name: tensorbake
site_description: Turn image datasets into exact model inputs.

theme:
  name: mkdocs
  highlightjs: false # The pages then load nothing from other hosts.

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Get started:
      - get-started/installing.md
      - get-started/quick-start.md
      - get-started/upgrading.md
  - Guides:
      - guides/preparing-a-dataset.md
      - guides/testing-on-a-device.md
      - guides/quantising.md
      - guides/low-accuracy.md
      - guides/other-tasks.md
      - guides/replacing-a-script.md
      - guides/your-own-code.md
      - guides/training.md
      - guides/mmocr.md
      - guides/exporting.md
      - guides/clusters.md
      - guides/object-storage.md
      - guides/plugins.md
      - guides/troubleshooting.md
  - Reference:
      - reference/commands.md
      - reference/configuration.md
      - reference/datasets.md
      - reference/tables.md
      - reference/files.md
      - reference/init.md
      - reference/recipes.md
      - reference/steps.md
      - reference/formats.md
      - reference/training-packs.md
      - reference/evaluations.md
      - reference/scoring.md
      - reference/match-and-diff.md
      - reference/python-api.md
      - performance.md
      - compatibility.md
  - Concepts:
      - concepts/targets.md
      - concepts/exact-bytes.md
      - concepts/caching.md
      - concepts/several-nodes.md
  - Development:
      - development/contributing.md
      - development/architecture.md
      - development/testing.md
