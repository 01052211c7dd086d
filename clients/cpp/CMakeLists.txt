cmake_minimum_required(VERSION 3.21)
project(agentd_client VERSION 0.1.0 LANGUAGES C CXX)

option(AGENTD_EXAMPLES "Build the example" ${PROJECT_IS_TOP_LEVEL})

# Recent releases of protobuf describe themselves; Debian's relies on CMake's own module.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf REQUIRED)
endif()
find_package(gRPC CONFIG REQUIRED)

# Generated code must match the installed protobuf, so it is made at build time.
cmake_path(SET protos NORMALIZE ${PROJECT_SOURCE_DIR}/../../proto)
set(messages ${PROJECT_BINARY_DIR}/agentd/v1/agentd.pb)
add_custom_command(
  OUTPUT ${messages}.cc ${messages}.h
  COMMAND protobuf::protoc -I ${protos} --cpp_out ${PROJECT_BINARY_DIR} agentd/v1/agentd.proto
  DEPENDS ${protos}/agentd/v1/agentd.proto
  VERBATIM)

add_library(agentd_client STATIC
  ${messages}.cc
  src/actions.cc
  src/address.cc
  src/connection.cc
  src/errors.cc
  src/host.cc
  src/layout.cc
  src/spaces.cc
  src/stream.cc
  src/tensors.cc)
add_library(agentd::client ALIAS agentd_client)
target_compile_features(agentd_client PUBLIC cxx_std_17)
target_include_directories(agentd_client PUBLIC include)
target_include_directories(agentd_client SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(agentd_client PUBLIC protobuf::libprotobuf PRIVATE gRPC::grpc++)
# Position-independent, to go into an engine's plugin. One unit, since gRPC's headers take seconds to parse.
set_target_properties(agentd_client PROPERTIES POSITION_INDEPENDENT_CODE ON UNITY_BUILD ON)

if(AGENTD_EXAMPLES)
  add_executable(docking examples/docking.cc)
  target_link_libraries(docking PRIVATE agentd::client)
endif()
