"""What is armed for the whole job, as one of its processes holds it. Each feature adds an `ArmedKind`.

A new process has no link, and dialling at every start would cost every job. So processes that hold an item keep a
marker file in RAYDBG_HOME/armed, and on Ray a key, and only a process that finds one dials. A child of
multiprocessing's fork server looks for it too. While an editor is attached, the broker keeps a marker that describes
the editor's project.

Each process decides for itself whether its job began under an editor, from the age of its oldest ancestor with the
hook, so no running job is looked into to find out. A Ray driver hands the answer to its workers, and the broker adds
which Slurm jobs were running already.
"""
