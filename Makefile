.PHONY: all unit format clean

all: build/build.ninja
	@ninja -C build

build/build.ninja:
	meson setup build

build/sanitized/build.ninja:
	meson setup build/sanitized -Dtests=enabled -Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1

unit: build/sanitized/build.ninja
	UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 meson test -C build/sanitized --print-errorlogs

format:
	find src tests -name '*.[ch]' -o -name '*.cc' | xargs clang-format -i

clean:
	rm -rf build
