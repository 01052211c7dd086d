# Built by tests/clients/CMakeLists.txt, which supplies agentd::client.
find_package(gRPC CONFIG REQUIRED)
add_executable(load load.cc)
target_link_libraries(load PRIVATE agentd::client gRPC::grpc++)
