usage:
  mandatory-flags:
    desc: None. With no dataset path set, the workflow runs on generated demo data.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
  report: true
