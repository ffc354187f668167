# Makes an unmodified llama.cpp tree sample with logitkit: see docs/llama-server.md.
#
#     cmake -B build -DCMAKE_PROJECT_INCLUDE=/path/to/logitkit/integrations/llama.cpp/logitkit.cmake

# CMake reads this file after every project(), which is before llama.cpp has any target.
if(NOT PROJECT_NAME STREQUAL "llama.cpp")
  return()
endif()
if(CMAKE_VERSION VERSION_LESS 3.19)
  message(FATAL_ERROR "logitkit: this needs CMake 3.19 or later")
endif()

option(LOGITKIT_ANY_LLAMA "Build with a llama.cpp that logitkit was not tested with" OFF)

# A version number would not do: llama.cpp's sampling changes between its releases, and a setting
# that we did not know would be ignored without a word.
function(logitkit_check_fit)
  set(tested 7d0a3f2d8573ac73dcb7972c03724602b6f0b8c5ee72d96f537ed3b5588cc251)
  set(stock "${PROJECT_SOURCE_DIR}/common/sampling.cpp")
  set(text "")
  if(EXISTS "${stock}")
    file(READ "${stock}" text)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${stock}")
  endif()
  string(SHA256 found "${text}")
  if(NOT found STREQUAL tested AND NOT LOGITKIT_ANY_LLAMA)
    message(FATAL_ERROR
      "logitkit fits llama.cpp 1.0.0, and this tree has another common/sampling.cpp. "
      "Use that release, or pass -UCMAKE_PROJECT_INCLUDE to build without logitkit, "
      "or -DLOGITKIT_ANY_LLAMA=ON to try it untested.")
  endif()
endfunction()

function(logitkit_join_llama)
  if(NOT TARGET llama-common)
    message(FATAL_ERROR "logitkit: this needs -DLLAMA_BUILD_COMMON=ON")
  endif()
  set(here "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")

  # A library of its own, so that none of llama.cpp's other files gets new flags and is rebuilt.
  add_library(logitkit-llama OBJECT
    "${here}/server/common_sampler.cpp"
    "${here}/server/follower.cpp"
    "${here}/server/outputs.cpp"
    "${here}/server/probabilities.cpp"
    "${here}/server/settings.cpp")
  target_include_directories(logitkit-llama PRIVATE
    "$<TARGET_PROPERTY:llama-common,INCLUDE_DIRECTORIES>")
  target_compile_definitions(logitkit-llama PRIVATE
    "$<TARGET_PROPERTY:llama-common,COMPILE_DEFINITIONS>")
  target_compile_features(logitkit-llama PRIVATE c_std_11 cxx_std_17)
  set_target_properties(logitkit-llama PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(logitkit-llama PRIVATE logitkit::logitkit)

  # The head calls ggml's CPU backend, which some builds load only when they run.
  if(TARGET ggml-cpu AND NOT GGML_BACKEND_DL)
    file(GLOB head "${here}/head/*.c")
    target_sources(logitkit-llama PRIVATE ${head} "${here}/logitkit-llama.c")
    target_compile_definitions(logitkit-llama PRIVATE LOGITKIT_WITH_HEAD)
  endif()

  # common_sampler.cpp includes sampling.cpp, and takes its place.
  get_target_property(sources llama-common SOURCES)
  list(REMOVE_ITEM sources sampling.cpp)
  set_target_properties(llama-common PROPERTIES SOURCES "${sources}")
  target_link_libraries(llama-common PRIVATE logitkit-llama)

  # Only the server gets a head, because here we can redirect every reading of its logits.
  if(TARGET server-context)
    set_property(SOURCE "${PROJECT_SOURCE_DIR}/tools/server/server-context.cpp"
      TARGET_DIRECTORY server-context APPEND PROPERTY COMPILE_DEFINITIONS
      common_init_from_params=logitkit_init_with_head
      llama_get_logits_ith=logitkit_logits
      get_token_probabilities=logitkit_probabilities)
    target_sources(server-context PRIVATE "${here}/server/in_server.cpp")
  endif()
  message(STATUS "logitkit: it will sample in llama.cpp's programs")
endfunction()

logitkit_check_fit()
add_subdirectory("${CMAKE_CURRENT_LIST_DIR}/../.." logitkit EXCLUDE_FROM_ALL)
cmake_language(DEFER CALL logitkit_join_llama)
