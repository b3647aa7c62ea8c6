# For add_subdirectory and FetchContent, and as a component of ESP-IDF.
if(ESP_PLATFORM)
  idf_component_register(SRCS "undrift.c" INCLUDE_DIRS ".")
  return()
endif()

cmake_minimum_required(VERSION 3.13)
project(undrift VERSION @{ release } LANGUAGES C)

add_library(undrift STATIC undrift.c)
add_library(undrift::undrift ALIAS undrift)
target_include_directories(undrift PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_features(undrift PUBLIC c_std_99)
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang" AND NOT MSVC)
  target_compile_options(undrift PRIVATE -fno-fast-math)
  target_link_libraries(undrift PUBLIC m)
endif()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
  add_executable(example example.c)
  target_link_libraries(example PRIVATE undrift)
endif()
