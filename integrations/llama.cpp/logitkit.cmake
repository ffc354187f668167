# Builds an unmodified llama.cpp tree with logitkit's plug-in inside: see docs/guides/llama-cpp.md.
#
#     cmake -B build -DCMAKE_PROJECT_INCLUDE=/path/to/logitkit/integrations/llama.cpp/logitkit.cmake

# CMake reads this file after every project(), which is before llama.cpp has any target.
if(NOT PROJECT_NAME STREQUAL "llama.cpp")
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "logitkit: this needs CMake 3.19 or later")
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(WARNING "logitkit: the plug-in needs 64-bit Linux, so llama.cpp is built without it")
  return()
endif()

# The loader takes each function from the first library that has it, so ours goes first.
function(logitkit_link_first folder)
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(type STREQUAL EXECUTABLE AND libraries)
      set_property(TARGET ${target} PROPERTY LINK_LIBRARIES
        -Wl,--push-state,--no-as-needed logitkit-llama -Wl,--pop-state ${libraries})
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY "${folder}" SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    logitkit_link_first("${inner}")
  endforeach()
endfunction()

function(logitkit_join_llama)
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin")
  file(STRINGS "${here}/sources.txt" sources)
  list(TRANSFORM sources PREPEND "${here}/")
  get_target_property(type llama TYPE)

  if(type STREQUAL SHARED_LIBRARY)
    add_library(logitkit-llama SHARED ${sources})
    target_link_options(logitkit-llama PRIVATE
      -Wl,-Bsymbolic "-Wl,--version-script=${here}/exports.map")
    install(TARGETS logitkit-llama LIBRARY)
    logitkit_link_first("${CMAKE_SOURCE_DIR}")
  else()
    add_library(logitkit-llama STATIC ${sources})
    target_compile_definitions(logitkit-llama PRIVATE LKP_LINKED)
    file(READ "${here}/host.h" header)
    string(REGEX MATCHALL " HOOK\\([a-z_]+" hooks "${header}")
    list(TRANSFORM hooks REPLACE " HOOK\\(" "-Wl,--wrap=")
    target_link_libraries(llama INTERFACE logitkit-llama ${hooks})
  endif()

  find_package(Threads REQUIRED)
  set_target_properties(logitkit-llama PROPERTIES C_STANDARD 11 C_VISIBILITY_PRESET hidden)
  target_compile_definitions(logitkit-llama PRIVATE _GNU_SOURCE)
  target_compile_options(logitkit-llama PRIVATE -fexceptions -fno-fast-math -ffp-contract=off)
  target_link_libraries(logitkit-llama PRIVATE logitkit::logitkit Threads::Threads m ${CMAKE_DL_LIBS})
  message(STATUS "logitkit: llama.cpp's programs will have the plug-in")
endfunction()

add_subdirectory("${CMAKE_CURRENT_LIST_DIR}/../.." logitkit EXCLUDE_FROM_ALL)
cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL logitkit_join_llama)
