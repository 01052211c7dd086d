version: v2
clean: true
inputs:
  - directory: ../../proto
managed:
  enabled: true
  override:
    # A seed may use all 64 bits, which a JavaScript number cannot hold.
    - field: agentd.v1.AgentSpec.seed
      field_option: jstype
      value: JS_STRING
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    opt:
      - importSuffix=.js
      - outputJsonMethods=false
      - outputServices=generic-definitions
      - removeEnumPrefix=true
      - useExactTypes=false
      - useJsTypeOverride=true
