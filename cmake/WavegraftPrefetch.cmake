# wavegraft_patch_prefetches(<target> [<flag>...])
#
# Aims the instruction prefetches in a target's GPU code after its sources are compiled and before
# it is linked. The flags go to `wavegraft prefetch`. Call it in the directory that makes the target.
# Set WAVEGRAFT_EXECUTABLE if wavegraft is not on PATH.

include_guard(GLOBAL)

function(wavegraft_patch_prefetches target)
  find_program(WAVEGRAFT_EXECUTABLE wavegraft DOC "The wavegraft command" REQUIRED)
  # Beside the object, so that sources of the same name keep their own assembly.
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX,HIP>:--save-temps=obj>")
  add_custom_command(TARGET ${target} PRE_LINK
    COMMAND "${WAVEGRAFT_EXECUTABLE}" prefetch --skip-build-round1
            --build-dir "${CMAKE_CURRENT_BINARY_DIR}" --target ${target} ${ARGN}
    COMMENT "Aiming the instruction prefetches of ${target}"
    VERBATIM)
endfunction()
