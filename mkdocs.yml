site_name: svibjax
site_description: Visual world-model benchmarks, generated on the device with JAX
use_directory_urls: false  # so that the built site also opens as plain files

theme:
  name: material
  font: false  # the site loads nothing from another host
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.tabs
    - toc.follow

extra_css:
  - site.css

hooks:
  - docs/hooks.py  # adds the README, the changelog, the notebooks and other files that lie outside the docs' Markdown

exclude_docs: |
  hooks.py
  __pycache__/
  /examples/

watch:
  - README.md
  - CHANGELOG.md
  - CONTRIBUTING.md
  - svibjax

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start:
      - Home: README.md
      - Getting started: getting-started.md
      - Terms: terms.md
      - Notebooks:
          - A first stream: notebooks/first-stream.md
          - A world model: notebooks/world-model.md
          - A vision-language model: notebooks/vision-language-model.md
  - How to:
      - Get data:
          - Train on a stream: train-on-a-stream.md
          - Write a split: write-a-split.md
          - Run on a pod: run-on-a-pod.md
      - Train and score:
          - Score a model: score-a-model.md
          - Ask a vision-language model: ask-a-model.md
          - Train your own model: train-your-model.md
          - Run an agent or a planner: environments.md
          - Run a benchmark: benchmarks.md
          - From a new rule to a PyTorch table: own-task-in-pytorch.md
          - Transfer to real data: transfer.md
      - Extend:
          - Add a world: add-a-world.md
          - Use your own meshes and images: assets.md
          - Add a family: add-a-family.md
  - Families:
      - SVIB: svib.md
      - STUPD: stupd.md
      - Spatial captions: captions.md
      - Motion questions: motion.md
      - Interactive worlds: dynamics.md
      - Physics videos: movi.md
      - Violations of expectation: violations.md
  - Reference:
      - Tasks and data:
          - Tasks, records and commands: api.md
          - Files: formats.md
          - Worlds and rules: worlds.md
          - Objects and backgrounds: objects.md
          - Places and levels: scenes.md
          - Rendering: rendering.md
          - Rigid bodies: rigid-bodies.md
      - Scores:
          - Images and relations: metrics.md
          - Replies: scoring.md
          - World models: world-models.md
          - Video models: video-scores.md
      - Measurements:
          - Baselines: baselines.md
          - Audits: audit.md
          - Performance: performance.md
  - API:
      - svibjax: reference/svibjax.md
      - Task classes: reference/task-classes.md
      - svibjax.metrics: reference/metrics.md
      - svibjax.renderers: reference/renderers.md
      - svibjax.baselines: reference/baselines.md
      - svibjax.envs: reference/envs.md
      - svibjax.pytorch: reference/pytorch.md
      - svibjax.tasks: reference/tasks.md
      - svibjax.plugins: reference/plugins.md
      - svibjax.testing: reference/testing.md
      - Results: reference/results.md
  - Project:
      - Changelog: CHANGELOG.md
      - Contributing: CONTRIBUTING.md
      - Architecture: architecture.md
      - Scripts:
          - Tasks: tasks/README.md
          - Renderers: renderers/README.md
          - Baselines: baselines/README.md
