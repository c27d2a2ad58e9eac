cmake_minimum_required(VERSION 3.21)
project(prefetched CXX)

add_executable(app main.cpp kernels.cpp more/${SECOND}.cpp)
target_compile_options(app PRIVATE -x hip -O2 -nogpuinc -nogpulib --offload-arch=gfx1200 --offload-arch=gfx1201 ${COMPRESS})
target_link_options(app PRIVATE -L${ROCM}/lib -Wl,-rpath,${ROCM}/lib -Wl,--allow-shlib-undefined)
target_link_libraries(app amdhip64)

if(PRE_LINK)
  include(WavegraftPrefetch)
  wavegraft_patch_prefetches(app)
else()
  target_compile_options(app PRIVATE --save-temps)
endif()
