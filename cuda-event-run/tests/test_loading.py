"""The program gets the driver that it would have had, and is covered however it reaches it."""

import os
import shutil
import sys

import pytest
from building import LINK_DRIVER, SHARED, build, compiler_words
from commands import COMMAND, driver_file, output, plainly, run
from outcomes import is_cheap, same_output, simulated_only


def assert_covered(printed, driver=None):
    usage, *drivers = printed.splitlines()
    assert drivers == [str(driver or driver_file())]
    assert is_cheap(usage), usage


def after(script, *words):
    return ["sh", "-c", f'{script}; exec "$@"', "sh", *words]


@pytest.fixture
def other_driver(tmp_path):
    """The same driver under another path, as a folder for forward compatibility would have one."""
    link = tmp_path / "compat/libcuda.so.1"
    link.parent.mkdir()
    link.symlink_to(driver_file().resolve())
    return link


def test_rpath_chooses_the_driver(tmp_path, other_driver):
    rpath = f"-Wl,--disable-new-dtags,-rpath,{other_driver.parent}"
    assert_covered(output(build("job", tmp_path / "job", rpath, *LINK_DRIVER)), other_driver)


def test_runpath_chooses_the_driver(tmp_path, other_driver, monkeypatch):
    runpath = f"-Wl,--enable-new-dtags,-rpath,{other_driver.parent}"
    job = build("job", tmp_path / "job", runpath, *LINK_DRIVER)
    # The loader's path comes before RUNPATH, so it may keep only the driver's helpers.
    (tmp_path / "helpers").mkdir()
    for helper in driver_file().parent.glob("libnvidia-*"):
        (tmp_path / "helpers" / helper.name).symlink_to(helper)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "helpers"))
    assert_covered(output(job), other_driver)


def test_a_script_chooses_the_driver(built, other_driver):
    script = f'export LD_LIBRARY_PATH="{other_driver.parent}:$LD_LIBRARY_PATH"'
    assert_covered(output(*after(script, built("job"))), other_driver)


def test_a_full_path_chooses_the_driver(tmp_path, other_driver):
    job = build("job", tmp_path / "job", f'-DDRIVER_FILE="{other_driver}"')
    assert_covered(output(job), other_driver)


@pytest.mark.parametrize(
    ("flag", "binding"),
    [
        ("-Wl,-z,lazy", "usual"),
        ("-Wl,-z,now", "usual"),
        ("-fno-plt", "usual"),
        ("-Wl,-z,now", "deep"),
    ],
)
def test_a_plugin_that_links_the_driver_is_covered(tmp_path, flag, binding):
    plugin = build("job", tmp_path / "plugin.so", *SHARED, flag, *LINK_DRIVER)
    assert_covered(output(build("plugin_host", tmp_path / "host"), plugin, binding))


def test_a_driver_that_takes_the_place_of_unloaded_libraries_is_covered(tmp_path):
    plugin = build("job", tmp_path / "plugin.so", *SHARED, *LINK_DRIVER)
    first = build("job", tmp_path / "0.so", *SHARED, '-DDRIVER_FILE="libcuda.so.1"')
    others = [shutil.copy(first, tmp_path / f"{index}.so") for index in range(1, 9)]
    script = """if True:
        import _ctypes, ctypes, sys
        for library in [ctypes.CDLL(path) for path in sys.argv[2:]]:
            _ctypes.dlclose(library._handle)
        ctypes.CDLL(None).exit(ctypes.CDLL(sys.argv[1]).main())
    """
    assert_covered(output(sys.executable, "-c", script, plugin, *others))


@pytest.mark.parametrize("flag", ["-Wl,-z,now", "-fno-plt"])
def test_a_program_that_is_bound_before_it_starts_is_covered(tmp_path, flag):
    assert_covered(output(build("job", tmp_path / "job", flag, *LINK_DRIVER)))


def test_a_program_that_is_built_for_gprof_is_covered(tmp_path):
    # It defines `__gmon_start__`, as the command's library does.
    job = build("job", tmp_path / "job", "-pg", *LINK_DRIVER)
    assert_covered(output(job, cwd=tmp_path))


@pytest.mark.parametrize("order", ["outside", "before", "after"])
@pytest.mark.parametrize("reach", [LINK_DRIVER, ['-DDRIVER_FILE="libcuda.so.1"']], ids=["ld", "dl"])
def test_a_preloaded_quota_library_sees_each_call_once(tmp_path, order, reach):
    quota = build("quota", tmp_path / "quota.so", *SHARED)
    job = build("job", tmp_path / "job", *reach)
    if order == "outside":
        printed = output(job, env={**os.environ, "LD_PRELOAD": str(quota)})
    else:
        preloads = f"{quota}:$LD_PRELOAD" if order == "before" else f"$LD_PRELOAD:{quota}"
        printed = output(*after(f'export LD_PRELOAD="{preloads}"', job))
    assert_covered(printed.removesuffix("4 launches and 4 waits\n"))
    assert printed.endswith("4 launches and 4 waits\n")


def test_a_compiler_can_link_against_the_first_driver_on_the_path(tmp_path, other_driver):
    other_driver.with_name("libcuda.so").symlink_to(other_driver)
    path = f"{other_driver.parent}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    # Triton finds the driver like this when `ldconfig` does not list it.
    script = """IFS=:; for folder in $LD_LIBRARY_PATH; do
        [ -e "$folder/libcuda.so.1" ] && exec "$@" -L"$folder" -lcuda
    done"""
    words = ["sh", "-c", script, "sh", *compiler_words("job", tmp_path / "job")]
    environment = {**os.environ, "LD_LIBRARY_PATH": path}
    output(*words, env=environment)
    assert_covered(output(tmp_path / "job", env=environment), other_driver)


def test_a_child_starts_where_the_driver_is_in_another_place(built, tmp_path, monkeypatch):
    first = shutil.copy(driver_file(), tmp_path / "libcuda.so.1")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{tmp_path}:{driver_file().parent}")
    assert_covered(output(*after(f'rm "{first}"', built("job"))))


def test_a_child_starts_where_the_command_is_not_installed(built, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    done = plainly(shutil.copy(COMMAND, folder), "run", *after(f'rm -r "{folder}"', built("job")))
    assert (done.returncode, done.stdout.splitlines()[1:]) == (0, [str(driver_file())])


@pytest.mark.parametrize("script", ["unset LD_PRELOAD", "export LD_PRELOAD=libm.so.6"])
def test_a_process_that_lost_the_preload_says_so_in_one_line(built, script):
    done = run("--stall", "60", "--abort", *after(script, built("job")))
    assert done.returncode == 0
    (line,) = done.stderr.splitlines()
    assert "LD_PRELOAD" in line


def test_a_process_that_lost_the_path_to_a_folder_with_a_space_says_so(built, tmp_path):
    folder = tmp_path / "my tools"
    folder.mkdir()
    program = after(f'export LD_LIBRARY_PATH="{driver_file().parent}"', built("job"))
    done = plainly(shutil.copy(COMMAND, folder), "run", "--stall", "60", "--abort", *program)
    assert done.returncode == 0 and "--abort does not guard it" in done.stderr


def test_each_name_is_found_only_where_it_would_have_been():
    names = """
        cuInit cuLaunchKernel cuLaunchKernel_ptsz cuStreamSynchronize cuStreamSynchronize_ptsz
        cuStreamBeginCaptureToGraph cuStreamBeginCaptureToGraph_ptsz cuCtxRecordEvent
        cuCtxSynchronize_v2 cuGreenCtxDestroy cuMemcpyBatchAsync cuMemcpyBatchAsync_v2
        cuMemcpy3DPeerAsync cuLaunchCooperativeKernel cuGraphLaunch_ptsz cuGetProcAddress
        cuGetProcAddress_v2 cuNewerSpin cuNoSuchCall
    """.split()
    script = """if True:
        import ctypes, sys
        def show(library):
            print(*(name for name in sys.argv[1:] if hasattr(library, name)))
        show(ctypes.CDLL(None))
        show(ctypes.CDLL("libcuda.so.1"))
        show(ctypes.CDLL(None))
        ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
        show(ctypes.CDLL(None))
    """
    printed = same_output(sys.executable, "-c", script, *names)
    before, on_handle, local, shared = printed.splitlines()
    assert before == local == "" and on_handle == shared and "cuInit" in on_handle


@simulated_only
def test_a_program_that_is_built_with_address_sanitizer_starts(tmp_path, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    job = tmp_path / "job"
    compiled = plainly(*compiler_words("job", job, "-fsanitize=address", *LINK_DRIVER))
    if compiled.returncode != 0 or plainly(job).returncode != 0:
        pytest.skip("AddressSanitizer does not work here")
    assert_covered(output(job))


@simulated_only
def test_a_librarys_constructor_can_wait_for_a_thread_that_uses_the_driver(tmp_path):
    library = build("constructor", tmp_path / "library.so", *SHARED, *LINK_DRIVER)
    script = f"import ctypes, signal; signal.alarm(20); ctypes.CDLL({str(library)!r})"
    assert same_output(sys.executable, "-c", script) == "1\n"


def test_a_driver_that_opencl_has_started_is_still_covered():
    # NVIDIA's OpenCL makes the driver call the tool's function, with no call of cuInit.
    script = """if True:
        import ctypes, os
        cuda = ctypes.CDLL("libcuda.so.1")
        ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"]).InitializeInjection()
        assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(ctypes.c_void_p()), 0, 0) == 0
        assert cuda.cuCtxSynchronize() == 0
    """
    (line,) = run("--verbose", sys.executable, "-c", script).stderr.splitlines()
    assert "waits: 1," in line
