@echo off
rem Build the Windows downloads into dist\ and smoke-test them, on Windows.
setlocal
if not defined TRAUMA_SURVIVAL_TOOLS set "TRAUMA_SURVIVAL_TOOLS=%LOCALAPPDATA%\trauma-survival-build"
set "CONDA_PKGS_DIRS=%TRAUMA_SURVIVAL_TOOLS%\conda"
set "PYTHON_HOME=%TRAUMA_SURVIVAL_TOOLS%\python"
set "MAKENSIS=%ProgramFiles(x86)%\NSIS\makensis.exe"
set "PYTHONNOUSERSITE=1"
set "PYTHONUTF8=1"
cd /d "%~dp0"

if not exist "%MAKENSIS%" winget install --exact --id NSIS.NSIS --silent
if not exist "%MAKENSIS%" exit /b 1
if not exist "%PYTHON_HOME%\python.exe" micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "%PYTHON_HOME%" --file python-windows.txt pip
set "PATH=%PYTHON_HOME%;%PYTHON_HOME%\Library\bin;%PATH%"

"%PYTHON_HOME%\python.exe" -m pip install --quiet --no-deps --only-binary :all: -r requirements.txt || exit /b 1
"%PYTHON_HOME%\python.exe" build.py || exit /b 1
"%MAKENSIS%" /V2 windows\installer.nsi || exit /b 1
"%PYTHON_HOME%\python.exe" checksums.py || exit /b 1
"%PYTHON_HOME%\python.exe" smoke.py || exit /b 1
