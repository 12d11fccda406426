# `fusion` generates these stages from its tasks, and keeps the stages and keys that you add.
# Stages depend on data/fingerprints, where the `code` stage writes the settings and the code hashes
# of each stage, so a change reruns only the stages that it can affect.
vars:
  - disruption: {}
    elm: {}
    stage: env PATH="$PATH:.venv/bin:.fusion/bin" fusion-stage
stages:
  code:
    cmd: ${stage} code
    always_changed: true
    outs:
      - data/fingerprints: {cache: false}
  discover:
    foreach: ${devices}
    do:
      cmd: ${stage} discover ${key}
      deps:
        - data/fingerprints/device/${key}.json
      outs:
        - data/listings/${key}.json: {cache: false, persist: true}
  ingest:
    foreach: ${devices}
    do:
      cmd: ${stage} ingest ${key}
      deps:
        - data/fingerprints/code/shots.txt
        - data/fingerprints/device/${key}.json
        - data/listings/${key}.json
      outs:
        - data/shots/${key}: {persist: true}
        - data/revisions/${key}.txt: {cache: false, persist: true}
  disruption-split:
    foreach: ${disruption}
    do:
      cmd: ${stage} split ${key} disruption
      deps:
        - data/fingerprints/split/${key}.txt
        - data/fingerprints/split/${key}.json
        - data/revisions
      outs:
        - data/selections/${key}.json: {cache: false, persist: true}
        - data/splits/${key}.csv: {cache: false, persist: true}
        - data/splits/${key}.json: {cache: false, persist: true}
  disruption-dataset:
    foreach: ${disruption}
    do:
      cmd: ${stage} dataset ${key} disruption
      deps:
        - data/fingerprints/dataset/${key}.txt
        - data/fingerprints/dataset/${key}.json
        - data/selections/${key}.json
        - data/splits/${key}.csv
      outs:
        - data/datasets/${key}: {cache: false, persist: true}
  disruption-train:
    foreach: ${disruption}
    do:
      cmd: ${stage} train ${key} disruption
      deps:
        - data/fingerprints/train/${key}.txt
        - data/fingerprints/train/${key}.json
        - data/splits/${key}.csv
        - data/splits/${key}.json
        - data/datasets/${key}
      outs:
        - models/${key}
  disruption-evaluate:
    foreach: ${disruption}
    do:
      cmd: ${stage} evaluate ${key} disruption
      deps:
        - data/fingerprints/evaluate/${key}.txt
        - data/splits/${key}.csv
        - data/splits/${key}.json
        - data/datasets/${key}
        - models/${key}
      outs:
        - reports/${key}/scores.json: {cache: false}
        - reports/${key}/tables: {cache: false}
        - reports/${key}/views.json
        - reports/${key}/giveaways.json: {cache: false}
      metrics:
        - reports/${key}/metrics.json
      plots:
        - reports/${key}/plots/shot_roc.csv: {cache: false, x: false alarm rate}
        - reports/${key}/plots/warning_time.csv: {cache: false, x: warning in ms}
        - reports/${key}/plots/row_roc.csv: {cache: false, x: false positive rate}
        - reports/${key}/plots/row_precision_recall.csv: {cache: false, x: recall}
  elm-split:
    foreach: ${elm}
    do:
      cmd: ${stage} split ${key} elm
      deps:
        - data/fingerprints/split/${key}.txt
        - data/fingerprints/split/${key}.json
        - data/revisions
      outs:
        - data/selections/${key}.json: {cache: false, persist: true}
        - data/splits/${key}.csv: {cache: false, persist: true}
        - data/splits/${key}.json: {cache: false, persist: true}
  elm-dataset:
    foreach: ${elm}
    do:
      cmd: ${stage} dataset ${key} elm
      deps:
        - data/fingerprints/dataset/${key}.txt
        - data/fingerprints/dataset/${key}.json
        - data/selections/${key}.json
        - data/splits/${key}.csv
      outs:
        - data/datasets/${key}: {cache: false, persist: true}
  elm-knowledge:
    foreach: ${elm}
    do:
      cmd: ${stage} knowledge ${key} elm
      deps:
        - data/fingerprints/knowledge/${key}.txt
        - data/fingerprints/knowledge/${key}.json
        - data/splits/${key}.csv
        - data/splits/${key}.json
        - data/datasets/${key}
      outs:
        - data/knowledge/${key}
  elm-train:
    foreach: ${elm}
    do:
      cmd: ${stage} train ${key} elm
      deps:
        - data/fingerprints/train/${key}.txt
        - data/fingerprints/train/${key}.json
        - data/splits/${key}.csv
        - data/splits/${key}.json
        - data/datasets/${key}
        - data/knowledge/${key}
      outs:
        - models/${key}
  elm-evaluate:
    foreach: ${elm}
    do:
      cmd: ${stage} evaluate ${key} elm
      deps:
        - data/fingerprints/evaluate/${key}.txt
        - data/fingerprints/evaluate/${key}.json
        - data/splits/${key}.csv
        - data/splits/${key}.json
        - data/datasets/${key}
        - models/${key}
      outs:
        - reports/${key}/scores.json: {cache: false}
        - reports/${key}/tables: {cache: false}
        - reports/${key}/views.json
        - reports/${key}/giveaways.json: {cache: false}
      metrics:
        - reports/${key}/metrics.json
      plots:
        - reports/${key}/plots/loss.csv: {cache: false, x: epoch}
        - reports/${key}/plots/learning.csv: {cache: false, x: epoch}
        - reports/${key}/plots/calibration.csv: {cache: false, x: confidence}
