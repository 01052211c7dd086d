# Takes in the C++ client as a user's project does.
cmake_minimum_required(VERSION 3.21)
project(agentd_client_tests LANGUAGES C CXX)

add_compile_options(-Wall -Wextra -Werror)
set(AGENTD_EXAMPLES ON)
add_subdirectory(../../clients/cpp agentd)

add_executable(driver driver.cc)
target_link_libraries(driver PRIVATE agentd::client)

add_subdirectory(../benchmarks/load load)
