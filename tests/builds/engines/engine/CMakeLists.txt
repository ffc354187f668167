cmake_minimum_required(VERSION 3.16)
project(engine LANGUAGES C CXX)

find_package(logitkit 99 QUIET)
if(logitkit_FOUND)
  message(FATAL_ERROR "a later version was found")
endif()
find_package(logitkit QUIET COMPONENTS no-such-component)
if(logitkit_FOUND)
  message(FATAL_ERROR "an unknown component was found")
endif()

find_package(logitkit 0.1 REQUIRED COMPONENTS batch)

add_executable(ten_lines ten_lines.c)
target_link_libraries(ten_lines PRIVATE logitkit::logitkit)

add_executable(everything everything_cxx.cc)
target_link_libraries(everything PRIVATE logitkit::batch)
