# For add_subdirectory and FetchContent: defines logitkit::logitkit. Meson is the project's own
# build, and the way to install it. docs/guides/building.md has the options.
cmake_minimum_required(VERSION 3.16...3.31)
project(logitkit LANGUAGES C)

option(LOGITKIT_SHARED "Build a shared library, not a static one" OFF)
option(LOGITKIT_SLEEF "Build the 1-ULP kernels, which need SLEEF 3" OFF)
set(LOGITKIT_PARTS all CACHE STRING "For a smaller library, the parts and backends to build")

file(STRINGS meson.build soversion REGEX "^soversion = ")
string(REGEX MATCH "[0-9]+" soversion "${soversion}")
file(STRINGS src/sources.txt sources)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/sources.txt src/parts.txt)

set(definitions "")
if(NOT LOGITKIT_PARTS STREQUAL all)
  string(REPLACE "," ";" wanted "${LOGITKIT_PARTS}")
  set(definitions LK_MINIMAL)
  set(known "")
  set(every_source ${sources})
  set(wanted_sources "")
  file(STRINGS src/parts.txt lines REGEX "^[a-z]")
  foreach(line IN LISTS lines)
    string(REPLACE " " ";" patterns "${line}")
    list(POP_FRONT patterns part)
    list(APPEND known ${part})
    foreach(pattern IN LISTS patterns)
      list(FILTER sources EXCLUDE REGEX "${pattern}")
      if(part IN_LIST wanted)
        set(matching ${every_source})
        list(FILTER matching INCLUDE REGEX "${pattern}")
        list(APPEND wanted_sources ${matching})
      endif()
    endforeach()
  endforeach()
  list(APPEND sources ${wanted_sources})

  foreach(part IN LISTS wanted)
    if(NOT part IN_LIST known)
      list(JOIN known ", " known)
      message(FATAL_ERROR "there is no part \"${part}\"; choose from ${known}")
    endif()
    string(TOUPPER "LK_WITH_${part}" macro)
    list(APPEND definitions ${macro})
  endforeach()
endif()
list(TRANSFORM sources PREPEND src/)

if(LOGITKIT_SHARED)
  add_library(logitkit SHARED ${sources})
  target_compile_definitions(logitkit PRIVATE LK_BUILD_DLL)
  if(WIN32 AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    target_link_options(logitkit PRIVATE -static-libgcc) # or it needs a DLL of gcc's beside it
  endif()
else()
  add_library(logitkit STATIC ${sources})
endif()
add_library(logitkit::logitkit ALIAS logitkit)
target_compile_definitions(logitkit PRIVATE ${definitions})

# BEFORE, so that no header of the parent's can stand in for one of ours.
target_include_directories(logitkit BEFORE
  PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
  PRIVATE src)
set_target_properties(logitkit PROPERTIES
  C_STANDARD 11
  C_EXTENSIONS OFF
  C_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON
  SOVERSION ${soversion}
  UNITY_BUILD OFF) # files reuse each other's private names

# These come after the parent's flags, and so undo its -ffast-math.
set(optimised "$<NOT:$<OR:$<CONFIG:Debug>,$<CONFIG:MinSizeRel>>>")
if(MSVC)
  target_compile_options(logitkit PRIVATE "$<${optimised}:/O2>" /std:c11 /fp:precise)
elseif(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang|IntelLLVM")
  # Without the first -ffp-contract, clang warns of undoing the parent's.
  # The last is for s390x, where gcc's strict C11 would compute floats as doubles.
  target_compile_options(logitkit PRIVATE "$<${optimised}:-O3>"
    "SHELL:-ffp-contract=off -fno-fast-math -ffp-contract=off" -fno-math-errno
    "$<$<C_COMPILER_ID:GNU>:-fexcess-precision=fast>")
endif()

if(NOT WIN32)
  target_link_libraries(logitkit PRIVATE m)
endif()
if(LOGITKIT_SLEEF)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(logitkit_sleef REQUIRED IMPORTED_TARGET GLOBAL sleef>=3.5 sleef<4)
  target_link_libraries(logitkit PRIVATE PkgConfig::logitkit_sleef)
  target_compile_definitions(logitkit PRIVATE LK_BUILD_SLEEF)
endif()
